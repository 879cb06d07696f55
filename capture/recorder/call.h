/* The path of every intercepted call. Its wrapper fills in a struct call, and then:
 *
 * 1. call_enter decodes the arguments, writes the entry to the journal, and takes the entry's snapshots.
 * 2. The wrapper calls the real function, without the lock.
 * 3. call_leave takes the exit's snapshots, and writes the completions and the exit. */
#ifndef VERBATIM_CALL_H
#define VERBATIM_CALL_H

#include "../abi/abi.h"
#include "event.h"

struct call;

/* The callbacks that record one kind of operation. Any of them may be NULL. */
struct handler {
    void (*describe)(struct call *); /* runs before the entry is written, and may add to the event */
    /* Does the part of `describe` that differs between repeats of a call. It always runs, whereas
     * `describe` is skipped for a call that is filled in from a cached descriptor. */
    void (*per_call)(struct call *);
    void (*enter)(struct call *); /* runs after the entry is written, and takes its snapshots */
    void (*exit)(struct call *);
    bool (*found_nothing)(const struct call *); /* whether a poll without a flag or count argument failed */
};

struct call_output {
    uintptr_t start, end;
};

/* How many requests and argument values fit in a struct call. Most calls then need no allocation. */
enum { CALL_CLAIM_ROOM = 8, CALL_ARGS_ROOM = 2 + CALL_CLAIM_ROOM };

struct call {
    const struct operation *operation;
    const struct handler *handler;
    word *arguments; /* a handler may replace one */
    uintptr_t return_address;
    const void *frame;    /* the wrapper's */
    struct call *outer;   /* the call that this thread was already in, or NULL */
    uint64_t entered_at;  /* the logical time of its entry */
    uint64_t observed_at; /* the last logical time at which other transfers and windows were read */
    int result;
    bool failed_poll;
    bool recording; /* `prepare` clears it to leave the call out */
    /* `parent` is the call of a higher layer that made this one, such as an MPI call above a UCP call, or
     * NULL. `nested` is set for any call that a library made, including those from its own threads, which
     * have no parent. */
    struct call *parent;
    bool nested;
    bool enqueues;    /* it only puts work on a GPU stream */
    bool is_callback; /* it stands for a callback from the library, and so has only an exit */
    int64_t window;   /* the window of which this rank must take a snapshot, or NO_WINDOW */
    /* The program may learn of a write to any window here, but such calls are too frequent for a snapshot at
     * each. */
    bool may_observe_any_window;
    bool only_polls; /* the program can learn of such a write only by polling its memory after the call */

    struct transfer *transfer;
    void *subject;             /* the handler's own data, such as the communicator or window */
    struct transfer **claimed; /* the transfers of the requests that it was passed */
    int64_t claimed_count;
    int64_t watched_count; /* how many of those it starts or is sure to complete, and so reads itself */
    word statuses;         /* where the library will write them, or 0 */
    void *allocated_statuses;
    word freed_handle;
    unsigned char *initial_bytes; /* a copy of the memory that it exposes, taken before the call */
    uint64_t key;                 /* the key under which to cache its descriptor, or 0 */
    bool has_derived_type;        /* valid only if `key` is set */

    int output_count;

    struct event event;

    /* The program's memory that the library may write besides a destination, such as a status. The fields
     * from `outputs` on need not be zeroed. */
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

/* A wrapper calls these before and after the real function. They take the lock themselves. `prepare` sets
 * the handler and decodes the arguments. */
void call_enter(struct call *call, void (*prepare)(struct call *));
void call_leave(struct call *call);

/* Reads memory that is not this call's own: the buffers of other transfers, and windows. This is done
 * after a handler's callback, but the callback may call it earlier. */
void call_observe_surroundings(struct call *call);

/* The call that this thread is in, or NULL. `frame` is the caller's stack frame, which shows whether an
 * error handler has jumped out of that call. Such a jump stops the recording. */
struct call *call_current(const void *frame);

/* The real function that a wrapper forwards to, or NULL. It needs no lock. */
void *call_next(enum operation_id operation);

/* The call site. For a call that has a parent, it is the site of the program's own call. */
struct site *call_site(const struct call *call);

typedef word (*call_function)(word, word, word, word, word, word, word, word, word);

/* Calls a function with nine word arguments. No function of SHMEM or UCP takes more. */
static inline word call_forward(void *next, const word *a) {
    return ((call_function)next)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
}

#endif
