/* The path of every intercepted call: record its entry, forward it, record its exit. */
#ifndef VERBATIM_CALL_H
#define VERBATIM_CALL_H

#include "../abi/abi.h"
#include "event.h"

struct call;

/* What a kind of operation does at each step. Any step may be NULL. */
struct handler {
    void (*describe)(struct call *); /* before the entry is written; it may add to the event */
    void (*enter)(struct call *);    /* after it: takes the entry's snapshots */
    void (*exit)(struct call *);
};

struct call {
    const struct operation *operation;
    const struct handler *handler;
    word *arguments; /* a handler may replace one */
    uintptr_t return_address;
    const void *frame; /* the wrapper's */
    struct call *outer;
    uint64_t entered_at; /* the boundary of its entry */
    int result;
    bool failed_poll;
    int64_t window; /* whose memory its owner must look at */

    /* The program's memory that the library may write besides a destination. */
    int output_count;
    struct {
        uintptr_t start, end;
    } outputs[8];

    struct transfer *transfer;
    void *subject; /* the communicator or window */
    struct transfer **claimed, *few_claimed[8];
    int64_t claimed_count;
    word statuses; /* where the library will write them, or 0 */
    void *allocated_statuses;
    word status_room[ABI_MAX_STATUS / sizeof(word)];
    word freed_handle;

    struct event event;
};

static inline bool call_takes(const struct call *call, enum role role) {
    return call->operation->position[role] > 0;
}

/* The argument with the role, or 0. */
static inline word call_argument(const struct call *call, enum role role) {
    return call_takes(call, role) ? call->arguments[call->operation->position[role] - 1] : 0;
}

void call_add_output(struct call *call, uintptr_t start, size_t length);

/* Records a call around `next`, and returns its result. `prepare` sets the handler and decodes the
 * arguments. It needs no lock. */
int call_record(struct call *call, void (*prepare)(struct call *), abi_function next);

#endif
