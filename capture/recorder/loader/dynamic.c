#include "dynamic.h"

static struct dynamic read_section(uintptr_t bias, const ElfW(Dyn) * entry) {
    struct dynamic module = {.bias = bias};
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        /* The loader adds the bias to these addresses, unless the section is read-only as the vDSO's is. */
        const void *address = (const void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0));
        if (entry->d_tag == DT_SYMTAB)
            module.symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            module.names = address;
        else if (entry->d_tag == DT_GNU_HASH)
            module.gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            module.sysv_hash = address;
        else if (entry->d_tag == DT_RELA)
            module.relocations = address;
        else if (entry->d_tag == DT_RELASZ)
            module.relocation_count = entry->d_un.d_val / sizeof *module.relocations;
        else if (entry->d_tag == DT_JMPREL)
            module.calls = address;
        else if (entry->d_tag == DT_PLTRELSZ)
            module.call_count = entry->d_un.d_val / sizeof *module.calls;
    }
    return module;
}

struct dynamic dynamic_of(const struct dl_phdr_info *module) {
    const ElfW(Dyn) *section = NULL;
    for (int i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            section = (const ElfW(Dyn) *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    return read_section(module->dlpi_addr, section);
}

struct dynamic dynamic_of_recorder(void) {
    extern __attribute__((visibility("hidden"))) const ElfW(Ehdr) __ehdr_start;
    return read_section((uintptr_t)&__ehdr_start, _DYNAMIC);
}

static uintptr_t address_if_defined(const struct dynamic *module, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &module->symbols[index];
    bool defined =
        symbol->st_shndx != SHN_UNDEF && dynamic_names_equal(module->names + symbol->st_name, name);
    return defined ? module->bias + symbol->st_value : 0;
}

/* The table is four counts, a Bloom filter, the first symbol of each bucket, and then each symbol's hash,
 * whose low bit is set at the end of a bucket. */
static uintptr_t find_by_gnu_hash(const struct dynamic *module, const char *name) {
    uint32_t bucket_count = module->gnu_hash[0], first_hashed = module->gnu_hash[1], hash = 5381;
    const uint32_t *buckets =
        (const uint32_t *)((const ElfW(Addr) *)(module->gnu_hash + 4) + module->gnu_hash[2]);
    const uint32_t *hashes = buckets + bucket_count;
    for (const char *c = name; *c; c++)
        hash = 33 * hash + (unsigned char)*c;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index != 0; index++) {
        uintptr_t address = address_if_defined(module, index, name);
        if (address || hashes[index - first_hashed] & 1)
            return address;
    }
    return 0;
}

uintptr_t dynamic_find(const struct dynamic *module, const char *name) {
    if (module->gnu_hash)
        return find_by_gnu_hash(module, name);
    /* Few modules have only the older table, whose second word counts their symbols. */
    uintptr_t address = 0;
    for (uint32_t index = 1; module->sysv_hash && !address && index < module->sysv_hash[1]; index++)
        address = address_if_defined(module, index, name);
    return address;
}

const ElfW(Phdr) * dynamic_segment_at(const struct dl_phdr_info *module, uint32_t type, uintptr_t address) {
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == type && address - (module->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    }
    return NULL;
}
