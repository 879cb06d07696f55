#include "site.h"

#include <stdio.h>
#include <string.h>
#include <unwind.h>

#include "../digest.h"
#include "journal_writer.h"
#include "map.h"
#include "memory.h"
#include "module.h"
#include "python_site.h"

enum {
    MAX_FRAMES = 32,
    /* A recursive program keeps producing new stacks. Past either limit, a new stack gets only its
     * innermost frame. */
    MAX_STACKS = 1 << 15,
    MAX_SITES = 1 << 14,
};

/* An address in the code. */
struct place {
    uintptr_t address, offset;
    bool is_in_binding, is_in_libc, is_in_python;
    size_t text_length;
    char text[]; /* as in its journal record */
};

static struct map places, sites, stacks;
static uint32_t site_count;

static bool has_prefix(const char *name, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (strncmp(name, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static const struct place *place_at(uintptr_t address) {
    static const char *const bindings[] = {"libmpi_mpifh", "libmpi_usempi", "libmpichfort", "libmpifort",
                                           "libmpi_cxx",   "libmpichcxx",   "libmpicxx",    NULL};
    static const char *const libc[] = {"libc.so", "libc-", "libpthread", NULL};
    static const char *const python[] = {"python", "libpython", NULL};
    static struct module module;
    struct place *place = map_get(&places, address);
    if (place)
        return place;
    if (!module_find(address, &module))
        module.bias = module.path[0] = module.build_id[0] = module.is_executable = 0;
    static char text[sizeof module];
    size_t length = snprintf(text, sizeof text, "%s%c%s%c%s", module.path, 0, module.build_id, 0,
                             module.is_executable ? "executable" : "");
    const char *name = strrchr(module.path, '/') ? strrchr(module.path, '/') + 1 : "";
    place = recorder_allocate(1, sizeof *place + length);
    *place = (struct place){address,
                            address - module.bias,
                            has_prefix(name, bindings),
                            has_prefix(name, libc),
                            has_prefix(name, python),
                            length};
    memcpy(place->text, text, length);
    map_put(&places, address, place);
    return place;
}

static struct site *site_at(const struct place *place, const struct site *caller) {
    uint64_t key = digest_mix(place->address) + (caller ? caller->id : 0);
    struct site *site = map_get(&sites, key);
    if (site)
        return site;
    site = recorder_allocate(1, sizeof *site);
    *site = (struct site){.id = ++site_count, .address = place->address, .caller = caller};
    map_put(&sites, key, site);
    struct {
        uint32_t id, caller;
        int64_t offset;
    } head = {site->id, caller ? caller->id : 0, place->offset};
    journal_append(RECORD_SITE, &head, sizeof head, place->text, place->text_length);
    return site;
}

/* The frames that the unwinder has found, from the wrapper's caller outwards. */
struct climb {
    uintptr_t addresses[MAX_FRAMES];
    const uintptr_t *slots[MAX_FRAMES]; /* where each but the first is saved */
    const uintptr_t *callee_stack;
    int count, limit;
    bool has_begun; /* the unwinder has passed the recorder's own frames */
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context) {
    struct climb *climb = context;
    const uintptr_t *stack = (const uintptr_t *)_Unwind_GetCFA(frame), *callee_stack = climb->callee_stack;
    uintptr_t address = _Unwind_GetIP(frame);
    climb->callee_stack = stack;
    if (!climb->has_begun) {
        climb->has_begun = address == climb->addresses[0];
        return _URC_NO_REASON;
    }
    /* x86-64 saves the return address at the top of the callee's frame, and arm64 next to the bottom. */
    const uintptr_t *slot = stack[-1] == address ? stack - 1 : callee_stack + 1;
    if (!address || *slot != address)
        return _URC_END_OF_STACK;
    climb->slots[climb->count] = slot;
    climb->addresses[climb->count++] = address;
    return climb->count < climb->limit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Unwinds the stack, and defines its sites. Unless `whole` is set, it stops at the first frame outside the
 * MPI library's language bindings. */
static struct call_stack *unwind(uintptr_t return_address, const uintptr_t *frame, bool whole) {
    enum { MAX_BINDING_FRAMES = 4 };
    struct climb climb = {
        .addresses = {return_address}, .count = 1, .limit = whole ? MAX_FRAMES : MAX_BINDING_FRAMES};
    if (whole || place_at(return_address)->is_in_binding)
        _Unwind_Backtrace(add_frame, &climb);
    int first = 0;
    while (first + 1 < climb.count && place_at(climb.addresses[first])->is_in_binding)
        first++;
    int end = first + 1;
    while (whole && end < climb.count && !place_at(climb.addresses[end])->is_in_libc)
        end++;

    struct call_stack *stack = recorder_allocate(1, sizeof *stack + end * sizeof *stack->saved);
    *stack = (struct call_stack){.return_address = return_address, .frame = whole ? frame : NULL};
    for (int i = 1; i < end; i++)
        stack->saved[i - 1] = (struct saved_address){climb.slots[i] - frame, climb.addresses[i]};
    for (int i = end; i-- > first;) {
        const struct place *place = place_at(climb.addresses[i]);
        stack->site = site_at(place, stack->site);
        stack->is_from_python |= place->is_in_python;
    }
    return stack;
}

/* Finds the cached stack that matches the current one. A call inside a library may be reached from
 * hundreds of places at one depth, which all start with the same key. So on a mismatch, the first return
 * address that differs is hashed into the next key to try. If no stack matches, it returns NULL and leaves
 * a free key in `key`. */
static struct call_stack *find_unwound(uint64_t *key, uintptr_t return_address, const uintptr_t *frame) {
    for (;;) {
        struct call_stack *stack = map_get(&stacks, *key);
        if (!stack || call_stack_is_current(stack, return_address, frame))
            return stack;
        const struct saved_address *differing = stack->saved;
        bool is_at_same_depth =
            stack->return_address == return_address && (stack->frame == frame || !stack->frame);
        while (is_at_same_depth && frame[differing->slot] == differing->address)
            differing++;
        *key = digest_mix(*key) + (is_at_same_depth ? frame[differing->slot] : return_address);
    }
}

NOINLINE static struct call_stack *find_or_unwind(uint64_t key, uintptr_t return_address, const void *frame) {
    struct call_stack *stack = find_unwound(&key, return_address, frame);
    if (stack)
        return stack;
    /* A coroutine's or a signal handler's stack may have no marked end, so only the thread's own stack is
     * unwound whole. */
    bool whole = stacks.count < MAX_STACKS && site_count < MAX_SITES && memory_is_stack(frame);
    if (!whole) {
        key = return_address;
        stack = find_unwound(&key, return_address, frame);
    }
    if (!stack) {
        stack = unwind(return_address, frame, whole);
        map_put(&stacks, key, stack);
    }
    return stack;
}

FLATTEN const struct call_stack *call_stack_find(uintptr_t return_address, const void *frame) {
    static struct map latest;
    uint64_t key = return_address + (uintptr_t)frame * DIGEST_GOLDEN;
    struct call_stack *stack = map_get(&latest, key);
    if (stack && call_stack_is_current(stack, return_address, frame))
        return stack;
    stack = find_or_unwind(key, return_address, frame);
    if (stack->frame) /* the others apply at any depth, and so could fill the map */
        map_put(&latest, key, stack);
    return stack;
}

static struct site *with_interpreter_replaced(const struct site *site, struct site *line) {
    const struct place *place = place_at(site->address);
    return place->is_in_python ? line : site_at(place, with_interpreter_replaced(site->caller, line));
}

NOINLINE struct site *site_under_python_line(struct site *site) {
    static struct map by_line;
    struct site *line = python_site();
    if (!line)
        return site;
    uint64_t key = digest_mix(site->id) + line->id;
    struct site *found = map_get(&by_line, key);
    if (!found && site_count < MAX_SITES) {
        found = with_interpreter_replaced(site, line);
        map_put(&by_line, key, found);
    }
    return found ?: site;
}
