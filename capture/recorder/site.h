/* Call sites. A site is a return address together with the call stack that led to it. */
#ifndef VERBATIM_SITE_H
#define VERBATIM_SITE_H

#include "recorder.h"

struct site {
    uint32_t id;
    uintptr_t address;
    const struct site *caller;
    int64_t uses;          /* how many transfers have started here */
    int64_t short_length;  /* of the last message to fill only part of a receive that was posted here; or 0 */
    bool may_have_overrun; /* a contested change beside one of those transfers has looked like an overrun */
};

/* A cached call stack. Unwinding takes microseconds, so a later call only checks that the same return
 * addresses are still in the same stack slots. */
struct call_stack {
    struct site *site;
    uintptr_t return_address;
    const void *frame;   /* the wrapper's; NULL if the entry applies at any stack depth */
    bool is_from_python; /* one of its frames is the interpreter's */
    struct saved_address {
        ptrdiff_t slot; /* words from the wrapper's frame */
        uintptr_t address;
    } saved[]; /* ends with one whose address is 0 */
};

/* Whether the current stack matches a cached one. A matching return address implies that the next slot
 * exists, so nothing is read from beyond the stack. */
static inline bool call_stack_is_current(const struct call_stack *stack, uintptr_t return_address,
                                         const void *frame) {
    if (stack->return_address != return_address || (stack->frame != frame && stack->frame))
        return false;
    for (const struct saved_address *saved = stack->saved; saved->address; saved++)
        if (((const uintptr_t *)frame)[saved->slot] != saved->address)
            return false;
    return true;
}

/* The stack that a wrapper was called from, looking through the library's Fortran bindings. */
const struct call_stack *call_stack_find(uintptr_t return_address, const void *frame);

/* The same site, but with the line of Python that this thread is at in place of the interpreter's frames. */
struct site *site_under_python_line(struct site *site);

static inline struct site *site_find(uintptr_t return_address, const void *frame) {
    const struct call_stack *stack = call_stack_find(return_address, frame);
    return stack->is_from_python ? site_under_python_line(stack->site) : stack->site;
}

#endif
