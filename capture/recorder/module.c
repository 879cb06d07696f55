#include "module.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void read_build_id(const char *notes, size_t length, struct module *module) {
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= length;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t body = at + sizeof *note + ((note->n_namesz + 3) & ~3u);
        at = body + ((note->n_descsz + 3) & ~3u);
        if (note->n_type != NT_GNU_BUILD_ID || at > length || 2 * note->n_descsz >= sizeof module->build_id)
            continue;
        for (size_t i = 0; i < note->n_descsz; i++)
            sprintf(module->build_id + 2 * i, "%02x", (unsigned char)notes[body + i]);
    }
}

struct listing {
    struct module *modules;
    size_t count, capacity;
    uintptr_t address; /* if set, only the module that holds it is wanted */
};

/* Sets module->path, and caches the last result. A call stack has many frames in one module, and each
 * realpath asks the file system several times. */
static bool resolve_path(const char *name, struct module *module) {
    static struct module last;
    bool is_same = last.start == module->start && last.end == module->end && *module->build_id &&
                   strcmp(last.build_id, module->build_id) == 0;
    if (is_same)
        return strcpy(module->path, last.path);
    if (!realpath(name, module->path))
        return false;
    last = *module;
    return true;
}

/* The callback of dl_iterate_phdr. If the listing has no array yet, it only counts the modules. */
static int describe(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct listing *listing = context;
    if (!listing->modules) {
        listing->capacity++;
        return 0;
    }
    struct module *module = &listing->modules[listing->count];
    module->bias = info->dlpi_addr;
    module->start = UINTPTR_MAX;
    module->end = module->build_id[0] = 0;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++) {
        uintptr_t start = info->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_NOTE)
            read_build_id((const char *)start, part->p_memsz, module);
        if (part->p_type == PT_LOAD) {
            module->start = MIN(module->start, start);
            module->end = MAX(module->end, start + part->p_memsz);
        }
    }
    if (listing->address && (listing->address < module->start || listing->address >= module->end))
        return 0;
    module->is_executable = !*info->dlpi_name;
    if (resolve_path(module->is_executable ? "/proc/self/exe" : info->dlpi_name, module))
        listing->count++;
    return listing->count == listing->capacity;
}

void module_each(void (*visit)(const struct module *)) {
    /* List the modules first: a visit may call recorder_fail, which must not jump out while the loader's
     * lock is held. */
    struct listing listing = {0};
    dl_iterate_phdr(describe, &listing);
    listing.modules = recorder_allocate(listing.capacity, sizeof *listing.modules);
    dl_iterate_phdr(describe, &listing);
    for (size_t i = 0; i < listing.count; i++)
        visit(&listing.modules[i]);
    free(listing.modules);
}

bool module_find(uintptr_t address, struct module *found) {
    struct listing listing = {.modules = found, .capacity = 1, .address = address};
    dl_iterate_phdr(describe, &listing);
    return listing.count > 0;
}
