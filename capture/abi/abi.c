#include "abi.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

struct abi abi;

/* clang-format off */
static const struct abi open_mpi = {
    .name = "Open MPI", .handle_size = 8, .status_size = 24, .status_source = 0, .status_tag = 4, .status_error = 8,
    .in_place = 1, .status_ignore = 0, .any_source = -1, .any_tag = -1, .proc_null = -2, .root = -4,
    .lock_exclusive = 1, .order_fortran = 1,
    .mode_nocheck = 1, .mode_noprecede = 2, .mode_noput = 4, .mode_nostore = 8, .mode_nosucceed = 16,
    .distribute_block = 0, .distribute_cyclic = 1, .distribute_default = -1,
    .error_truncate = 15, .error_in_status = 18, .error_pending = 19,
    .seek_set = 600, .seek_cur = 602, .seek_end = 604, .file_modes = {1, 2, 4, 8, 16, 32, 64, 128, 256},
}, mpich = {
    .name = "MPICH", .handle_size = 4, .status_size = 20, .status_source = 8, .status_tag = 12, .status_error = 16,
    .in_place = (word)-1, .status_ignore = 1, .any_source = -2, .any_tag = -1, .proc_null = -1, .root = -3,
    .lock_exclusive = 234, .order_fortran = 57,
    .mode_nocheck = 1024, .mode_nostore = 2048, .mode_noput = 4096, .mode_noprecede = 8192, .mode_nosucceed = 16384,
    .distribute_block = 121, .distribute_cyclic = 122, .distribute_default = -49767,
    .error_truncate = 14, .error_in_status = 17, .error_pending = 18,
    .seek_set = 600, .seek_cur = 602, .seek_end = 604, .file_modes = {1, 2, 4, 8, 16, 32, 64, 128, 256},
}, standard = {
    .name = "standard", .handle_size = 8, .status_size = 32, .status_source = 0, .status_tag = 4, .status_error = 8,
    .in_place = 1, .status_ignore = 0, .any_source = -1, .any_tag = -2, .proc_null = -3, .root = -4,
    .lock_exclusive = 301, .order_fortran = 15,
    .mode_nocheck = 1024, .mode_noprecede = 2048, .mode_noput = 4096, .mode_nostore = 8192, .mode_nosucceed = 16384,
    .distribute_block = 17, .distribute_cyclic = 18, .distribute_default = 19,
    .error_truncate = 15, .error_pending = 18, .error_in_status = 19,
    .seek_set = 403, .seek_cur = 401, .seek_end = 402, .file_modes = {2, 16, 256, 32, 4, 128, 8, 1, 64},
};
/* clang-format on */

static const struct abi *detected;

static const struct {
    const char *name, *open_mpi;
    word mpich, standard;
} handles[] = {
#define HANDLE(...) {__VA_ARGS__},
#include "handles.def"
};

struct module_choice {
    int skip;
    char path[4096];
};

/* A callback of dl_iterate_phdr that copies the path of the module at index `skip`. */
static int choose_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct module_choice *choice = context;
    choice->skip--;
    if (choice->skip >= 0)
        return 0;
    snprintf(choice->path, sizeof choice->path, "%s", module->dlpi_name);
    return 1;
}

static bool is_ours(const void *symbol) {
    Dl_info theirs, ours;
    return dladdr(symbol, &theirs) && dladdr(&abi, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

/* Searches every loaded module for a symbol that is not the recorder's own. Python loads its extensions
 * with RTLD_LOCAL, which hides their libraries from RTLD_NEXT. */
static void *find_private(const char *name) {
    void *symbol = NULL;
    for (int index = 1; !symbol; index++) {
        struct module_choice choice = {.skip = index};
        if (!dl_iterate_phdr(choose_module, &choice))
            break;
        void *module = dlopen(choice.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!module)
            continue;
        symbol = dlsym(module, name);
        if (symbol && is_ours(symbol))
            symbol = NULL;
        if (!symbol) /* otherwise the module must stay loaded, since we keep the address */
            dlclose(module);
    }
    dlerror();
    return symbol;
}

void *abi_find(const char *name) {
    void *symbol = dlsym(RTLD_NEXT, name);
    return symbol ? symbol : find_private(name);
}

/* The executable may hold its own copy of a library's variable, and that copy is the one in use. */
static void *find_variable(const char *name) {
    void *symbol = dlsym(RTLD_DEFAULT, name);
    return symbol ? symbol : find_private(name);
}

int abi_call(abi_function *cached, const char *name, const word arguments[ABI_MAX_PARAMS]) {
    if (!*cached)
        *cached = (abi_function)abi_find(name);
    return *cached ? abi_invoke(*cached, arguments) : -1;
}

/* The standard ABI is tried first, since a library that implements it may have its family's symbols too. */
static const struct abi *identify(void) {
    int major = -1, minor, length;
    if (ABI_CALL(Abi_get_version, (word)&major, (word)&minor) == 0 && major >= 1)
        return &standard;
    if (find_variable("ompi_mpi_comm_world"))
        return &open_mpi;
    static char version[ABI_VERSION_BYTES];
    if (abi_find("MPIR_Dup_fn") ||
        (ABI_CALL(Get_library_version, (word)version, (word)&length) == 0 && strstr(version, "MPICH")))
        return &mpich;
    return NULL;
}

bool abi_detect(void) {
    detected = identify();
    if (!detected)
        return false;
    abi = *detected;
    return true;
}

word abi_predefined(const char *name) {
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) {
        if (strcmp(handles[i].name, name) != 0)
            continue;
        if (detected == &open_mpi)
            return *handles[i].open_mpi ? (word)find_variable(handles[i].open_mpi) : 0;
        return detected == &mpich ? handles[i].mpich : handles[i].standard;
    }
    return 0;
}

int abi_file_mode(int neutral) {
    int mode = 0;
    for (int bit = 0; bit < ABI_FILE_MODES; bit++)
        mode |= neutral & 1 << bit ? abi.file_modes[bit] : 0;
    return mode;
}

int abi_neutral_file_mode(int mode) {
    int neutral = 0;
    for (int bit = 0; bit < ABI_FILE_MODES; bit++)
        neutral |= mode & abi.file_modes[bit] ? 1 << bit : 0;
    return neutral;
}
