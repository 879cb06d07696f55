/* Finds the real rocSHMEM behind our wrappers: in a shared library, or in a program that was linked with
 * --wrap. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "../../wrap/wrap.h"
#include "vendors.h"

enum {
#define FUNCTION(name, symbol) INDEX_##symbol,
#define OVERLOAD FUNCTION
#define ALIAS(name, symbol, original) FUNCTION(name, symbol)
#include "rocshmem.def"
#undef FUNCTION
#undef OVERLOAD
#undef ALIAS
};

static void *next_of(int index);

/* Here these names must mean our wrappers, even if the program exports a rocSHMEM of its own. */
#define OURS __attribute__((visibility("protected")))

/* The generated wrappers have one symbol for each operation. This defines the wrappers of its other C++
 * overloads. */
#define FUNCTION(name, symbol) OURS void symbol(void);
#define ALIAS(name, symbol, original) FUNCTION(name, symbol)
#define OVERLOAD(name, symbol)                                                                               \
    OURS word symbol(word a, word b, word c) {                                                               \
        return shmem_intercept_to(next_of(INDEX_##symbol), OPERATION_##name, (word[]){a, b, c}, NULL,        \
                                  __builtin_frame_address(0));                                               \
    }
#include "rocshmem.def"
#undef FUNCTION
#undef OVERLOAD
#undef ALIAS

static struct known_symbol {
    const char *name;
    void *wrapper;
    void *_Atomic address;
} symbols[] = {
#define FUNCTION(name, symbol) {#symbol, (void *)symbol, NULL},
#define OVERLOAD FUNCTION
#define ALIAS(name, symbol, original) FUNCTION(name, symbol)
#include "rocshmem.def"
#undef FUNCTION
#undef OVERLOAD
#undef ALIAS
    {.name = ROCSHMEM_MY_PE},        {.name = ROCSHMEM_N_PES}, {.name = ROCSHMEM_TEAM_N_PES},
    {.name = ROCSHMEM_TRANSLATE_PE}, {.name = ROCSHMEM_WORLD}, {.name = ROCSHMEM_OLD_WORLD},
    {.name = ROCSHMEM_VERSION_INFO},
};

static struct known_symbol *known(const char *name) {
    for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
        if (strcmp(symbols[i].name, name) == 0)
            return &symbols[i];
    return NULL;
}

static void *next_of(int index) {
    struct known_symbol *symbol = &symbols[index];
    /* An executable may hold its own copy of a shared library's variable, and that copy is the one in use. */
    if (!symbol->address && !symbol->wrapper)
        symbol->address = dlsym(RTLD_DEFAULT, symbol->name);
    if (!symbol->address)
        symbol->address = abi_find(symbol->name);
    return symbol->address;
}

/* A release of rocSHMEM has either an operation's symbol or its alias, so both are tried. */
void *rocshmem_next(enum operation_id operation) {
    static const short indexes_plus_one[OPERATION_LIMIT][2] = {
#define FUNCTION(name, symbol) [OPERATION_##name][0] = INDEX_##symbol + 1,
#define OVERLOAD(name, symbol)
#define ALIAS(name, symbol, original) [OPERATION_##name][1] = INDEX_##symbol + 1,
#include "rocshmem.def"
#undef FUNCTION
#undef OVERLOAD
#undef ALIAS
    };
    int index = indexes_plus_one[operation][0] - 1, alias = indexes_plus_one[operation][1] - 1;
    if (alias >= 0 && symbols[alias].address)
        return symbols[alias].address;
    void *next = index >= 0 ? next_of(index) : NULL;
    return next || alias < 0 ? next : next_of(alias);
}

void *rocshmem_find(const char *symbol) { return next_of(known(symbol) - symbols); }

EXPORT verbatim_bind_function verbatim_rocshmem_bind;

/* A program that was linked with --wrap calls this with the address of each real function. It returns the
 * function that the program's stub is to call. */
void *verbatim_rocshmem_bind(const char *name, void *address) {
    struct known_symbol *symbol = known(name);
    /* The address may have to be returned as it came. With a shared rocSHMEM it is our wrapper
     * already, and a second copy of rocSHMEM must keep its own calls. */
    if (!symbol || !address || address == symbol->wrapper || (symbol->address && symbol->address != address))
        return address;
    symbol->address = address;
    return symbol->wrapper ?: address;
}

struct dialect rocshmem_dialect(void *(*find)(const char *symbol)) {
    static char name[64] = "rocSHMEM";
    void (*get_version)(int *, int *, int *) = find(ROCSHMEM_VERSION_INFO);
    if (get_version) {
        int major, minor, patch;
        get_version(&major, &minor, &patch);
        snprintf(name, sizeof name, "rocSHMEM %d.%d.%d", major, minor, patch);
    }
    const word *world = find(ROCSHMEM_WORLD) ?: find(ROCSHMEM_OLD_WORLD);
    return (struct dialect){.name = name,
                            .vendor = VENDOR_HIP,
                            .knows_constants = true,
                            .comparisons = {COMPARISON_EQ, COMPARISON_NE, COMPARISON_GT, COMPARISON_GE,
                                            COMPARISON_LT, COMPARISON_LE},
                            .signal_set = 0,
                            .signal_add = 1,
                            .my_pe = find(ROCSHMEM_MY_PE),
                            .n_pes = find(ROCSHMEM_N_PES),
                            .team_n_pes = world ? find(ROCSHMEM_TEAM_N_PES) : NULL,
                            .team_translate_pe = find(ROCSHMEM_TRANSLATE_PE),
                            .team_world = world ? *world : 0,
                            .team_size = sizeof(word)};
}
