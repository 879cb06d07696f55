/* Visits each module once, after it has been relocated and before any of its code runs. */
#include <errno.h>

#include "../device/imports.h"
#include "../fault_handler.h"
#include "../recorder.h"
#include "wrappers.h"

struct module_count {
    unsigned long long loaded, ever_loaded;
};

static int count_module(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct module_count *count = context;
    count->loaded++;
    count->ever_loaded = module->dlpi_adds;
    return 0;
}

static int visit_unless_skipped(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    unsigned long long *to_skip = context;
    if (*to_skip > 0) {
        --*to_skip;
        return 0;
    }
    wrapper_unbind_weak_references(module);
    imports_inspect(module);
    return 0;
}

/* The loader lists modules in the order in which they were loaded, so the new ones are last. No lock is
 * needed: the loader runs one thread's constructors at a time, and only once all that is being loaded has
 * been relocated. */
__attribute__((constructor)) static void visit_new_modules(void) {
    static unsigned long long visited;
    int saved_errno = errno;
    struct module_count count = {0};
    dl_iterate_phdr(count_module, &count);
    unsigned long long to_skip = count.loaded - MIN(count.ever_loaded - visited, count.loaded);
    visited = count.ever_loaded;
    dl_iterate_phdr(visit_unless_skipped, &to_skip);
    fault_handler_withdraw(); /* UCX sets signal handlers as it loads, bypassing our wrappers */
    errno = saved_errno;
}

/* The C library's start-up code in every module calls this, if it exists, ahead of the module's constructors.
 * Wrapping dlopen would be too late for those, and would change where dlopen searches. */
EXPORT void __gmon_start__(void) { visit_new_modules(); }
