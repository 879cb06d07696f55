/* Puts our wrappers between a program and its GPU library. HIP's runtime and CUDA's driver are called
 * by name. CUDA's runtime, static or shared, asks dlsym for cuGetProcAddress and that for the rest. */
#include "hooks.h"

#include <stdatomic.h>
#include <string.h>

#include "../loader/wrappers.h"
#include "device.h"

enum { WANTS_PER_THREAD = 2 };

#define UNEXPORTED_HOOK HOOK

enum {
#define HOOK(name, ...) HOOK_##name,
#include "hooks.def"
#undef HOOK
    HOOK_COUNT
};

static const struct hook hooks[] = {
#define HOOK(name, ...) {#name, __VA_ARGS__},
#include "hooks.def"
#undef HOOK
};

/* What each wrapper forwards to: the one that we export, and the one that we hand out. */
static _Atomic abi_function after_exported[HOOK_COUNT], after_handed[HOOK_COUNT];

static int intercept(int index, abi_function next, const word arguments[ABI_MAX_PARAMS], void *return_address,
                     const void *frame);

static abi_function next_definition(int index) {
    if (!after_exported[index])
        after_exported[index] = (abi_function)vendor_find(hooks[index].name);
    return after_exported[index];
}

#define WRAPPER(function, index, next)                                                                       \
    int function(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k,     \
                 word l, word m) {                                                                           \
        return intercept(index, next, (word[]){a, b, c, d, e, f, g, h, i, j, k, l, m},                       \
                         __builtin_return_address(0), __builtin_frame_address(0));                           \
    }
#define HOOK(name, ...) static WRAPPER(handed_##name, HOOK_##name, after_handed[HOOK_##name])
#include "hooks.def"
#undef HOOK

static const abi_function handed[] = {
#define HOOK(name, ...) handed_##name,
#include "hooks.def"
#undef HOOK
};

#undef UNEXPORTED_HOOK
#define UNEXPORTED_HOOK(...)
#define HOOK(name, ...) EXPORT WRAPPER(name, HOOK_##name, next_definition(HOOK_##name))
#include "hooks.def"

/* A wrapper stands for one function only. */
static bool claim(int index, void *function) {
    abi_function holder = NULL;
    return atomic_compare_exchange_strong(&after_handed[index], &holder, (abi_function)function) ||
           holder == (abi_function)function;
}

/* cuGetProcAddress takes names without their suffixes. */
static void *wrap_versioned(const char *name, bool per_thread, void *function) {
    size_t length = strlen(name);
    for (int index = 0; index < HOOK_COUNT; index++) {
        const struct hook *hook = &hooks[index];
        bool has_variant = hook->per_thread || (index + 1 < HOOK_COUNT && hook[1].per_thread);
        if (strncmp(hook->name, name, length) == 0 && (!hook->name[length] || hook->name[length] == '_') &&
            (!has_variant || hook->per_thread == per_thread) && claim(index, function))
            return handed[index];
    }
    return function;
}

static int intercept(int index, abi_function next, const word arguments[ABI_MAX_PARAMS], void *return_address,
                     const void *frame) {
    const struct hook *hook = &hooks[index];
    if (!next)
        wrapper_lacks_target(hook->name);
    if (vendor_visiting)
        return abi_invoke(next, arguments);
    if (hook->action == TAKE_ERROR || hook->action == PEEK_AT_ERROR)
        return hip_programs_error(abi_invoke(next, arguments), hook->action == TAKE_ERROR);
    if (hook->action != FIND_FUNCTION)
        return recorder_outer_call || !recorder_wanted()
                   ? abi_invoke(next, arguments)
                   : sync_forward(hook, next, arguments, return_address, frame);
    int result = abi_invoke(next, arguments);
    void **found = (void **)arguments[1];
    if (result == 0 && *found)
        *found = wrap_versioned((const char *)arguments[0], arguments[3] & WANTS_PER_THREAD, *found);
    return result;
}

static int index_of(const char *name) {
    for (int index = 0; index < HOOK_COUNT; index++)
        if (hooks[index].action != FREE && strcmp(hooks[index].name, name) == 0)
            return index;
    return NONE;
}

bool hooks_watch(const char *name) { return !vendor_visiting && index_of(name) != NONE; }

void *hooks_wrap(const char *name, void *function) {
    int index = index_of(name);
    return function && device_runtime_owns(function) && claim(index, function) ? (void *)handed[index]
                                                                               : function;
}
