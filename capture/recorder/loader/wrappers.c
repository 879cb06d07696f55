#include "wrappers.h"

#include <errno.h>
#include <unistd.h>

#include "../recorder.h"
#include "dynamic.h"

enum { LOADER_FAILURE_STATUS = 127 };

/* Whether an export works whatever else is loaded, and so must never be hidden. */
static bool needs_no_target(const char *name) {
    static const char *const names[] = {"__gmon_start__",
                                        "__sysv_signal",
                                        "dlsym",
                                        "pthread_create",
                                        "pthread_sigmask",
                                        "rocprofiler_register_library_api_table",
                                        "sigaction",
                                        "signal",
                                        "sigprocmask",
                                        "verbatim_rocshmem_bind",
                                        "verbatim_atomics_connect"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (dynamic_names_equal(name, names[i]))
            return true;
    return false;
}

uintptr_t wrapper_address(const char *name) {
    struct dynamic ours = dynamic_of_recorder();
    return needs_no_target(name) ? 0 : dynamic_find(&ours, name);
}

struct search {
    const char *name;
    uintptr_t after; /* modules are skipped up to the one with this address; then 0 */
    bool reached_ours;
};

static int is_other_definition(struct dl_phdr_info *module, size_t size, void *context) {
    (void)size;
    struct search *search = context;
    if (search->after) {
        if (dynamic_segment_at(module, PT_LOAD, search->after))
            search->after = 0;
        return false;
    }
    if (dynamic_segment_at(module, PT_LOAD, (uintptr_t)is_other_definition)) {
        search->reached_ours = true;
        return false;
    }
    struct dynamic theirs = dynamic_of(module);
    return dynamic_find(&theirs, search->name) != 0;
}

bool wrapper_is_only_definition(const char *name, const void *after) {
    struct search search = {.name = name, .after = (uintptr_t)after};
    return !dl_iterate_phdr(is_other_definition, &search) && search.reached_ours;
}

void wrapper_lacks_target(const char *name) {
    recorder_say("%s: symbol lookup error: undefined symbol: %s", program_invocation_name, name);
    _exit(LOADER_FAILURE_STATUS);
}
