#include "site.h"

#include <stdio.h>
#include <string.h>
#include <unwind.h>

#include "journal_writer.h"
#include "map.h"
#include "memory.h"
#include "module.h"

enum { MAX_FRAMES = 24 };

static struct map sites;

static bool is_binding(const char *path) {
    static const char *const prefixes[] = {"libmpi_mpifh", "libmpi_usempi", "libmpichfort", "libmpifort",
                                           "libmpi_cxx",   "libmpichcxx",   "libmpicxx"};
    const char *name = strrchr(path, '/') + 1;
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static struct site *site_at(uintptr_t address) {
    static uint32_t last_id;
    static struct module module;
    struct site *site = map_get(&sites, address);
    if (site)
        return site;
    site = recorder_allocate(1, sizeof *site);
    map_put(&sites, site->address = address, site);
    if (!module_find(address, &module))
        module.bias = module.path[0] = module.build_id[0] = 0;
    else if (is_binding(module.path))
        return site;
    site->id = ++last_id;
    static char text[sizeof module];
    int64_t head[] = {site->id, address - module.bias};
    journal_append(RECORD_SITE, head, sizeof head, text,
                   snprintf(text, sizeof text, "%s%c%s", module.path, 0, module.build_id));
    return site;
}

struct climb {
    uintptr_t addresses[MAX_FRAMES];
    const uintptr_t *stacks[MAX_FRAMES]; /* each frame's stack pointer when it made its call */
    int count;
};

static _Unwind_Reason_Code climb_frame(struct _Unwind_Context *frame, void *context) {
    struct climb *climb = context;
    climb->stacks[climb->count] = (const uintptr_t *)_Unwind_GetCFA(frame);
    climb->addresses[climb->count++] = _Unwind_GetIP(frame);
    return climb->count < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Unwinding takes microseconds, so it is done once for each place, to learn where the stack keeps
 * the address that it finds. */
static struct site *unwind_binding(struct site *binding, uintptr_t return_address, const uintptr_t *frame) {
    struct climb climb = {.count = 0};
    _Unwind_Backtrace(climb_frame, &climb);
    int at = 0;
    while (at < climb.count && climb.addresses[at] != return_address)
        at++;
    while (at < climb.count && !site_at(climb.addresses[at])->id)
        at++;
    if (at == climb.count)
        return binding;
    if (climb.stacks[at][-1] == climb.addresses[at])
        binding->caller_slot = climb.stacks[at] - 1 - frame;
    return site_at(climb.addresses[at]);
}

struct site *site_find(uintptr_t return_address, const void *frame) {
    struct site *site = site_at(return_address);
    if (site->id)
        return site;
    const uintptr_t *slot = (const uintptr_t *)frame + site->caller_slot;
    struct site *caller = site->caller_slot && memory_is_stack(slot) ? map_get(&sites, *slot) : NULL;
    return caller && caller->id ? caller : unwind_binding(site, return_address, frame);
}
