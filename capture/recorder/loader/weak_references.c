/* The loader binds a weak reference to our wrapper even if no library has the function. This sets such a
 * reference back to null, before any code of its module can test it. */
#include <sys/auxv.h>
#include <sys/mman.h>

#include "dynamic.h"
#include "wrappers.h"

/* Writes to a relocated slot. The loader has made the whole pages of the PT_GNU_RELRO segment read-only by
 * now, so such a page is made writable for the store. */
static void store(const struct dl_phdr_info *module, uintptr_t *slot, uintptr_t value) {
    const ElfW(Phdr) *load = dynamic_segment_at(module, PT_LOAD, (uintptr_t)slot);
    size_t page_size = getauxval(AT_PAGESZ);
    uintptr_t page = (uintptr_t)slot & -page_size;
    if (!load || !(load->p_flags & PF_W))
        return;
    if (!dynamic_segment_at(module, PT_GNU_RELRO, page + page_size - 1)) {
        *slot = value;
    } else if (mprotect((void *)page, page_size, PROT_READ | PROT_WRITE) == 0) {
        *slot = value;
        mprotect((void *)page, page_size, PROT_READ);
    }
}

void wrapper_unbind_weak_references(const struct dl_phdr_info *module) {
    struct dynamic dynamic = dynamic_of(module);
    for (size_t i = 0; i < dynamic.relocation_count; i++) {
        const ElfW(Rela) *relocation = &dynamic.relocations[i];
        const ElfW(Sym) *symbol = &dynamic.symbols[ELF64_R_SYM(relocation->r_info)];
        if (ELF64_ST_BIND(symbol->st_info) != STB_WEAK || symbol->st_shndx != SHN_UNDEF)
            continue;
        const char *name = dynamic.names + symbol->st_name;
        uintptr_t wrapper = wrapper_address(name), *slot = (uintptr_t *)(dynamic.bias + relocation->r_offset);
        if (wrapper && *slot == wrapper + relocation->r_addend && wrapper_is_only_definition(name, NULL))
            store(module, slot, relocation->r_addend);
    }
}
