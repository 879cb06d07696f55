#include "wrappers.h"

#include <string.h>

#include "../device/vendor.h"
#include "../loader/wrappers.h"
#include "nccl.h"

#define PARAMETERS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k

struct unique_id {
    char bytes[NCCL_ID_BYTES];
};

/* The real functions that were looked up with dlsym. Their wrappers call these, and not the next
 * definition: another preloaded library may have made the lookup to get past itself. */
static void *_Atomic looked_up[OPERATION_LIMIT];

static void *next_definition(enum operation_id id) {
    static void *_Atomic found[OPERATION_LIMIT];
    if (!found[id])
        found[id] = vendor_find(operations[id].name);
    if (!found[id])
        wrapper_lacks_target(operations[id].name);
    return found[id];
}

static int forward_words(void *function, const word *a) {
    return ((int (*)(PARAMETERS))function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

/* ncclCommInitRank takes its unique id by value, which does not travel in a word. */
static int forward_with_id(void *function, const word *a) {
    return ((int (*)(word, word, struct unique_id, word, word))function)(
        a[0], a[1], *(struct unique_id *)a[2], a[3], a[4]);
}

#define INTERCEPT(name, function, forward, ...)                                                              \
    nccl_intercept(OPERATION_##name, function, (word[NCCL_WORDS]){__VA_ARGS__}, __builtin_frame_address(0),  \
                   forward)

#define WRAP_AS(name, parameters, ...)                                                                       \
    EXPORT int name parameters { return INTERCEPT(name, next_definition(OPERATION_##name), __VA_ARGS__); }   \
    static int looked_up_##name parameters {                                                                 \
        return INTERCEPT(name, looked_up[OPERATION_##name], __VA_ARGS__);                                    \
    }

#define WRAP(name) WRAP_AS(name, (PARAMETERS), forward_words, a, b, c, d, e, f, g, h, i, j, k)
#define WRAP_WITH_ID(name)                                                                                   \
    WRAP_AS(name, (word comm, word size, struct unique_id id, word rank, word config), forward_with_id,      \
            comm, size, (word)&id, rank, config)

EACH_NCCL_FUNCTION(WRAP)
WRAP_WITH_ID(ncclCommInitRank)
WRAP_WITH_ID(ncclCommInitRankConfig)

static const struct lookup {
    enum operation_id id;
    void *wrapper;
} lookups[] = {
#define LIST(name) {OPERATION_##name, looked_up_##name},
    EACH_NCCL_FUNCTION(LIST) LIST(ncclCommInitRank) LIST(ncclCommInitRankConfig)};

bool nccl_watches_lookup(const char *name) {
    return !vendor_is_in_scope && strncmp(name, "nccl", strlen("nccl")) == 0;
}

void *nccl_wrap_lookup(const char *name, void *function) {
    if (!function || (uintptr_t)function == wrapper_address(name))
        return function;
    for (const struct lookup *lookup = lookups; lookup < lookups + sizeof lookups / sizeof *lookups;
         lookup++) {
        void *earlier = NULL;
        if (strcmp(operations[lookup->id].name, name) != 0)
            continue;
        if (atomic_compare_exchange_strong(&looked_up[lookup->id], &earlier, function) || earlier == function)
            return lookup->wrapper;
    }
    return function; /* it belongs to a second copy of the library */
}
