#include "imports.h"

#include <stdatomic.h>
#include <string.h>

#include "../loader/dynamic.h"
#include "hooks.h"
#include "vendor.h"
#include "work.h"

static const char *_Atomic unknown_call;

/* Whether a module is a GPU runtime and defines the name. Other libraries have names that are spelt alike,
 * such as cuFileRead. */
static int is_runtime_with(struct dl_phdr_info *module, size_t size, void *name) {
    (void)size;
    struct dynamic symbols = dynamic_of(module);
    return dynamic_find(&symbols, name) && (dynamic_find(&symbols, vendor_cuda.marker_symbol) ||
                                            dynamic_find(&symbols, vendor_hip.marker_symbol));
}

void imports_note(const char *name) {
    if (unknown_call || !hook_is_missing(name) || !dl_iterate_phdr(is_runtime_with, (void *)name))
        return;
    unknown_call = strdup(name);
    work_may_be_unseen();
    vendor_next_search = 0; /* the next search reports the call to the user */
}

const char *imports_unknown_call(void) { return unknown_call; }

static void note_undefined(const struct dynamic *module, const ElfW(Rela) * relocations, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        if (index != STN_UNDEF && module->symbols[index].st_shndx == SHN_UNDEF)
            imports_note(module->names + module->symbols[index].st_name);
    }
}

/* LLVM's OpenMP starts kernels on AMD GPUs without HIP. */
static void note_openmp(const struct dynamic *module) {
    static bool has_hip, has_openmp;
    has_hip |= dynamic_find(module, vendor_hip.marker_symbol) != 0;
    has_openmp |= dynamic_find(module, "__tgt_register_lib") != 0;
    if (has_hip && has_openmp)
        work_may_be_unseen();
}

void imports_inspect(const struct dl_phdr_info *module) {
    struct dynamic dynamic = dynamic_of(module);
    note_undefined(&dynamic, dynamic.relocations, dynamic.relocation_count);
    note_undefined(&dynamic, dynamic.calls, dynamic.call_count);
    note_openmp(&dynamic);
    vendor_next_search = 0;
}
