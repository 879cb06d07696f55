#include "lookups.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "device.h"
#include "work.h"

enum {
    WRAPPERS = 512,
    NEWEST_CUDA = 13020, /* that hooks.def knows */
    WANTS_PER_THREAD = 2,
};

/* The arguments of cuGetProcAddress. */
enum { NAME, FOUND, VERSION, FLAGS, STATUS };

/* The hook of a function that we do not know. A runtime looks up every function that there is, so the
 * lookup does not count as work, but a call does. */
static const struct hook unknown = {.action = ENQUEUE_ANYWHERE, .stream = NONE};

/* The function behind each wrapper. An entry never changes once its wrapper has been returned. */
static struct target {
    const struct hook *hook;
    hook_function *function;
    char name[64];
    atomic_bool reported;
} targets[WRAPPERS];

__attribute__((noinline)) static word call_target(int index, const struct hook_arguments *arguments) {
    struct target *target = &targets[index];
    if (target->hook == &unknown && !recorder_outer_call && recorder_wanted()) {
        bool was_reported = atomic_exchange(&target->reported, true);
        if (!was_reported)
            recorder_say("%s is not known, so it counts as GPU work until each device is synchronised",
                         target->name);
    }
    return hook_intercept(target->hook, target->function, arguments);
}

/* These give X each octal number from 0000 to 0777. */
/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n)                                                                                     \
    EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3)                                              \
    EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_WRAPPER(X)                                                                                      \
    SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) SIXTY_FOUR(X, 03)                                  \
    SIXTY_FOUR(X, 04) SIXTY_FOUR(X, 05) SIXTY_FOUR(X, 06) SIXTY_FOUR(X, 07)
/* clang-format on */

#define DEFINE(index)                                                                                        \
    static word wrapper_##index(HOOK_PARAMETERS) { return call_target(index, HOOK_ARGUMENTS); }
EACH_WRAPPER(DEFINE)

#define LIST(index) wrapper_##index,
static hook_function *const wrappers[WRAPPERS] = {EACH_WRAPPER(LIST)};

/* Returns the function's wrapper, taking a new one if need be. If none is left, the program gets the
 * function itself, and its work always counts as pending. */
static void *wrap(const char *name, const struct hook *hook, void *function) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int count;
    pthread_mutex_lock(&lock);
    int index = 0;
    while (index < count && (targets[index].hook != hook || targets[index].function != function))
        index++;
    if (index == count && count < WRAPPERS) {
        targets[count++] = (struct target){.hook = hook, .function = function};
        snprintf(targets[index].name, sizeof targets[index].name, "%s", name);
    }
    pthread_mutex_unlock(&lock);
    if (index < WRAPPERS)
        return wrappers[index];
    work_may_be_unseen();
    return function;
}

bool lookups_watch(const char *name) {
    if (vendor_is_in_scope || !hook_name_is_gpu_call(name))
        return false;
    const struct hook *hook = hook_named(name);
    return hook ? hook->action != FREE : hook_is_missing(name); /* UCX patches the free functions */
}

void *lookups_wrap(const char *name, void *function) {
    if (!function || !device_runtime_owns(function))
        return function;
    return wrap(name, hook_named(name) ?: &unknown, function);
}

/* Finds the hook for what cuGetProcAddress returns. That takes a name without suffixes such as "_v2", and
 * gives the newest form that the version has. */
static const struct hook *form_of(const char *name, int version, bool per_thread) {
    const struct hook *newest = NULL;
    size_t length = strlen(name);
    for (const struct hook *hook = hooks; hook->name; hook++) {
        bool is_form =
            strncmp(hook->name, name, length) == 0 && (!hook->name[length] || hook->name[length] == '_');
        if (is_form && hook->since <= version && (per_thread || !hook->per_thread))
            newest = hook;
    }
    return newest;
}

/* Whether the function is a form that came after NEWEST_CUDA, which may take its stream in another
 * argument. */
static bool is_newer_form(hook_function *next, struct hook_arguments arguments, const void *function) {
    if ((int)arguments.words[VERSION] <= NEWEST_CUDA)
        return false;
    void *known = NULL;
    arguments.words[FOUND] = (word)&known;
    arguments.words[VERSION] = NEWEST_CUDA;
    arguments.words[STATUS] = 0;
    hook_invoke(next, &arguments);
    return known != function;
}

word lookups_get_proc_address(hook_function *next, const struct hook_arguments *arguments) {
    int result = hook_invoke(next, arguments);
    const char *name = (const char *)arguments->words[NAME];
    void **found = (void **)arguments->words[FOUND];
    if (result != 0 || !*found)
        return result;
    const struct hook *hook =
        form_of(name, arguments->words[VERSION], arguments->words[FLAGS] & WANTS_PER_THREAD);
    if (hook ? is_newer_form(next, *arguments, *found) : hook_is_missing(name))
        hook = &unknown;
    if (hook)
        *found = wrap(name, hook, *found);
    return result;
}
