/* The wrappers of the GPU calls that a program links to by name, in HIP's runtime and CUDA's driver.
 * lookups.c wraps the calls that it looks up at run time. */
#include "hooks.h"

#include <string.h>

#include "../loader/wrappers.h"
#include "lookups.h"
#include "vendor.h"

#define UNEXPORTED_HOOK HOOK

enum {
#define HOOK(name, ...) HOOK_##name,
#include "hooks.def"
#undef HOOK
    HOOK_COUNT
};

const struct hook hooks[HOOK_COUNT + 1] = {
#define HOOK(name, ...) {#name, __VA_ARGS__},
#include "hooks.def"
#undef HOOK
};

const struct hook *hook_named(const char *name) {
    for (const struct hook *hook = hooks; hook->name; hook++)
        if (strcmp(hook->name, name) == 0)
            return hook;
    return NULL;
}

word hook_intercept(const struct hook *hook, hook_function *next, const struct hook_arguments *arguments) {
    if (vendor_is_in_scope)
        return hook_invoke(next, arguments);
    if (hook->action == TAKE_ERROR || hook->action == PEEK_AT_ERROR)
        return hip_programs_error(hook_invoke(next, arguments), hook->action == TAKE_ERROR);
    if (hook->action == FIND_FUNCTION)
        return lookups_get_proc_address(next, arguments);
    if (recorder_outer_call || !recorder_wanted())
        return hook_invoke(next, arguments);
    return sync_forward(hook, next, arguments);
}

__attribute__((noinline)) static word call_next_definition(int index,
                                                           const struct hook_arguments *arguments) {
    static hook_function *_Atomic next[HOOK_COUNT];
    if (!next[index])
        next[index] = vendor_find(hooks[index].name);
    if (!next[index])
        wrapper_lacks_target(hooks[index].name);
    return hook_intercept(&hooks[index], next[index], arguments);
}

#undef UNEXPORTED_HOOK
#define UNEXPORTED_HOOK(...)
#define HOOK(name, ...)                                                                                      \
    EXPORT word name(HOOK_PARAMETERS) { return call_next_definition(HOOK_##name, HOOK_ARGUMENTS); }
#include "hooks.def"
