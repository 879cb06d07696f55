/* The loader binds a weak reference to our wrapper even if no library has the function. This sets such a
 * reference back to null, before any code of its module can test it. */
#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "../recorder.h"
#include "dynamic.h"
#include "wrappers.h"

/* The loader has made the whole pages of the PT_GNU_RELRO segment read-only by now. */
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

static void unbind_in(const struct dl_phdr_info *module) {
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

struct module_count {
    unsigned long long loaded, ever_loaded;
};

static int count_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct module_count *count = context;
    count->loaded++;
    count->ever_loaded = module->dlpi_adds;
    return 0;
}

static int unbind_unless_skipped(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    unsigned long long *to_skip = context;
    if (*to_skip > 0)
        --*to_skip;
    else
        unbind_in(module);
    return 0;
}

/* The loader lists modules in the order in which they were loaded. It runs one thread's constructors at a
 * time, and only once all that is being loaded has been relocated. */
__attribute__((constructor)) static void unbind_in_new_modules(void) {
    static unsigned long long visited;
    int saved_errno = errno;
    struct module_count count = {0};
    dl_iterate_phdr(count_module, &count);
    unsigned long long to_skip = count.loaded - MIN(count.ever_loaded - visited, count.loaded);
    visited = count.ever_loaded;
    dl_iterate_phdr(unbind_unless_skipped, &to_skip);
    errno = saved_errno;
}

/* The C library's start-up code in every module calls this, if it exists, ahead of the module's constructors.
 * Wrapping dlopen would be too late for those, and would change where dlopen searches. */
EXPORT void __gmon_start__(void) { unbind_in_new_modules(); }
