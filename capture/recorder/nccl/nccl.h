/* The NCCL and RCCL layer of the recorder. A call only enqueues its work on a GPU stream, so the buffers
 * must be read by that stream:
 * 1. A call that moves data is described as a work: its buffers, and what to read of them (works.c).
 * 2. The works that the library launches together on one stream form a batch (batches.c). Inside a group,
 *    that happens at ncclGroupEnd (intercept.c).
 * 3. Kernels that read the sources are enqueued before the library's launch, and those that read the
 *    destinations after it.
 * 4. When the stream has passed them, each work gets a second event, with its snapshots.
 *
 * The functions here need the recorder's lock unless they say otherwise. */
#ifndef VERBATIM_NCCL_H
#define VERBATIM_NCCL_H

#include <pthread.h>

#include "../call.h"
#include "../device/reading.h"
#include "../device/stream.h"
#include "../map.h"

enum { NCCL_IN_PROGRESS = 7, NCCL_ID_BYTES = 128, NCCL_WORDS = 11 /* no function takes more */ };

/* One rank of a communicator. Its works may outlive it, so it is never freed. */
struct nccl_comm {
    int64_t id;
    uint64_t identity; /* the same on all members; see comms.c */
    int rank, size;    /* the size is 0 until it is known */
    bool is_ready, has_failed;
    enum vendor_id vendor;
    struct gpu_place place;
    struct gpu *gpu; /* NULL if nothing can be enqueued there */
    /* `counters` numbers the communicator's calls of each sort (nccl_count). `factors` maps an operator's
     * handle to its nccl_factor. */
    struct map counters, factors;

    /* A nonblocking communicator returns ncclInProgress, and launches from a thread of its own. These
     * batches wait until the program learns that the launch is done. `finishing` is held while their last
     * readings are enqueued. */
    struct nccl_batch *in_progress;
    pthread_mutex_t finishing;
};

/* The scalar of a pre-multiplied sum. */
struct nccl_factor {
    uintptr_t on_device; /* its address, or 0 if `value` has it */
    uint64_t value;
};

/* One collective, send or receive, as its stream will run it. */
struct nccl_work {
    struct nccl_work *next;
    struct event event; /* of the run on the stream; its parent is the call's event */
    struct nccl_comm *comm;
    struct stream stream;
    bool in_graph;
    uint64_t counter; /* the key of the communicator's counter that numbered it */
    int64_t host_factor_size;
    uint64_t host_factor;
    int64_t reading_counts[2]; /* before and after the library's kernel */
    struct reading *readings[2];
};

struct nccl_call {
    struct call call;
    void *function; /* the library's */
    struct nccl_comm *comm;
    struct nccl_work *work;     /* the call's work, unless it is in `batches` */
    struct nccl_batch *batches; /* that the call launches */
    bool in_group;
    int result; /* as the library gave it */
};

static inline struct nccl_call *nccl_call_of(const struct call *call) { return (struct nccl_call *)call; }

/* intercept.c: the body of every wrapper. It needs no lock. */
int nccl_intercept(enum operation_id id, void *function, word *arguments, void *frame,
                   int (*forward)(void *, const word *));

/* comms.c */
extern const struct handler nccl_create_handler, nccl_free_handler;
extern uint64_t nccl_aborts; /* how many communicators were aborted or revoked */

/* These return NULL for a communicator that is not known. nccl_ready_comm also asks the library for its
 * rank, size and device, so call that only once the program treats the communicator as ready. */
struct nccl_comm *nccl_ready_comm(word handle);
struct nccl_comm *nccl_known_comm(word handle);
/* Makes the communicator the event's object, and adds its identity, rank and size. */
void nccl_name_comm(struct event *event, const struct nccl_comm *comm);

/* Learns the handles of new communicators that the library has stored by now, which a nonblocking or
 * grouped call does late. Pass `are_ready` if the call that made them has succeeded. */
void nccl_find_children(bool are_ready);

/* Adds `step` to a counter, and returns the new value. */
int64_t nccl_count(struct map *counters, uint64_t key, int step);

/* works.c */
extern const struct handler nccl_factor_handler;

/* Describes a call in its event. Returns its work, or NULL if there is none to follow. */
struct nccl_work *nccl_work_of(struct call *call);

/* Frees a list of works. If they were never launched, their sequence numbers are given back. */
void nccl_works_free(struct nccl_work *works, bool were_launched);

/* batches.c */
/* Sorts a list of works into batches, and reserves room for their results. */
struct nccl_batch *nccl_batches_of(struct nccl_work *works);

/* Enqueues the readings that go before the library's launch, or after it. It needs no lock. */
void nccl_batches_enqueue(struct nccl_batch *batches, bool after);

/* Call this when the library has returned. It takes ownership of the batches. */
void nccl_batches_launched(struct nccl_batch *batches, int result);

/* Call the first before ncclCommGetAsyncError. If that reports success, pass the first's result to the
 * second, which enqueues the remaining readings of the batches up to it. Neither needs the lock. */
uint64_t nccl_latest_in_progress(void);
void nccl_finish_in_progress(struct nccl_comm *comm, uint64_t latest);

/* Gives up the remaining readings of batches in progress, when the program goes on without waiting for
 * their launch. */
void nccl_abandon_in_progress(struct nccl_comm *comm);

#endif
