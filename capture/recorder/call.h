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
    bool (*found_nothing)(const struct call *); /* for a poll that has no flag or count to tell it */
};

struct call_output {
    uintptr_t start, end;
};

/* Most calls have so few requests and listed arguments, which then need no allocation. */
enum { CALL_CLAIM_ROOM = 8, CALL_ARGS_ROOM = 2 + CALL_CLAIM_ROOM };

struct call {
    const struct operation *operation;
    const struct handler *handler;
    /* A call that is recalled from its descriptor is not described, so this step does what must be done each
     * time. */
    void (*vary)(struct call *);
    word *arguments; /* a handler may replace one */
    uintptr_t return_address;
    const void *frame; /* the wrapper's */
    struct call *outer;
    uint64_t entered_at; /* the boundary of its entry */
    uint64_t observed_at;
    int result;
    bool failed_poll;
    bool recording; /* `prepare` clears it to leave the call out */
    /* The call of a higher layer that made it, or NULL. A library may also call from its own thread. */
    struct call *parent;
    bool nested;
    bool enqueues;    /* it only puts work on a GPU stream */
    bool instant;     /* it stands for the library calling the program, and so has only an exit */
    int64_t window;   /* of which the target must take a snapshot */
    bool may_see_all; /* the program may learn of any write here, but makes such calls too often for a
                         snapshot at each */
    bool only_polls;  /* it can learn of one only by polling its memory after the call */

    struct transfer *transfer;
    void *subject; /* the communicator or window */
    struct transfer **claimed;
    int64_t claimed_count;
    int64_t watched_count; /* of those, the ones that it starts or is sure to complete, and so reads itself */
    word statuses;         /* where the library will write them, or 0 */
    void *allocated_statuses;
    word freed_handle;
    unsigned char *initial_bytes; /* of memory that it exposes */
    uint64_t key;                 /* under which its descriptor is to be kept, or 0 */
    bool has_derived_type;        /* it is set only with the key */

    struct event event;

    /* The program's memory that the library may write besides a destination. From `outputs` on, nothing needs
     * to be cleared. */
    int output_count;
    struct call_output outputs[8];
    word status_room[ABI_MAX_STATUS / sizeof(word)];
    struct transfer *claim_room[CALL_CLAIM_ROOM];
    int64_t args_room[CALL_ARGS_ROOM];
};

static inline bool call_takes(const struct call *call, enum role role) {
    return call->operation->position[role] > 0;
}

/* The argument with the role, or 0. */
static inline word call_argument(const struct call *call, enum role role) {
    return call_takes(call, role) ? call->arguments[call->operation->position[role] - 1] : 0;
}

void call_add_output(struct call *call, uintptr_t start, size_t length);

/* These go before and after the real call, and need no lock. `prepare` sets the handler and decodes
 * the arguments. */
void call_enter(struct call *call, void (*prepare)(struct call *));
void call_leave(struct call *call);

/* Watches other transfers and exposed memory. It happens after a handler's step, unless the step did it. */
void call_observe_surroundings(struct call *call);

/* The call that this thread is in, unless an error handler has jumped out of it to this frame. */
struct call *call_current(const void *frame);

/* The next definition of a function after ours, or NULL. It needs no lock. */
void *call_next(enum operation_id operation);

/* The site of the program's own call, if there is one. */
struct site *call_site(const struct call *call);

typedef word (*call_function)(word, word, word, word, word, word, word, word, word);

/* No function of SHMEM or UCP takes more. */
static inline word call_forward(void *next, const word *a) {
    return ((call_function)next)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
}

#endif
