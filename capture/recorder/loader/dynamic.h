/* The dynamic sections of loaded modules. They are read directly, because asking the loader through dlopen
 * or dlsym can run constructors early and changes what dlerror says. Any thread may call these. */
#ifndef VERBATIM_LOADER_DYNAMIC_H
#define VERBATIM_LOADER_DYNAMIC_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* The version of the C library's oldest symbols. */
#if defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#endif

struct dynamic {
    uintptr_t bias;
    const ElfW(Sym) * symbols;
    const char *names;
    const uint32_t *gnu_hash, *sysv_hash;
    const ElfW(Rela) * relocations; /* of data and of the global offset table */
    size_t relocation_count;
    const ElfW(Rela) * calls; /* the relocations of the procedure linkage table */
    size_t call_count;
};

struct dynamic dynamic_of(const struct dl_phdr_info *module);

/* The recorder's own dynamic section. This calls nothing in the C library, so it is safe while a sanitizer
 * starts up. */
struct dynamic dynamic_of_recorder(void);

/* Where the module defines an exported symbol, or 0. It too calls nothing in the C library. */
uintptr_t dynamic_find(const struct dynamic *module, const char *name);

/* The module's segment of a type that holds the address, or NULL. */
const ElfW(Phdr) * dynamic_segment_at(const struct dl_phdr_info *module, uint32_t type, uintptr_t address);

static inline bool dynamic_names_equal(const char *a, const char *b) {
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

#endif
