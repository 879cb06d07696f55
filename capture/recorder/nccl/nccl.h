/* NCCL and RCCL. A call that moves data is described as a work (works.c). The works that the library launches
 * together on one stream are a batch (batches.c), which has its evidence taken by that stream before and
 * after. */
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
    uint64_t identity;
    int rank, size; /* the size is 0 until it is known */
    bool is_ready, has_failed;
    enum vendor_id vendor;
    struct gpu_place place;
    struct gpu *gpu; /* NULL if nothing can be enqueued there */
    struct map counters, factors;

    /* A communicator that does not block launches its works from a thread of its own. */
    struct nccl_batch *in_progress;
    pthread_mutex_t finishing;
};

/* A pre-multiplied sum. */
struct nccl_factor {
    uintptr_t on_device; /* or 0 */
    uint64_t value;
};

struct nccl_work {
    struct nccl_work *next;
    struct event event; /* of its run, whose parent is the call */
    struct nccl_comm *comm;
    struct stream stream;
    bool in_graph;
    uint64_t counter; /* which of its communicator's has numbered it */
    int64_t host_factor_size;
    uint64_t host_factor;
    int64_t reading_counts[2]; /* before and after */
    struct reading *readings[2];
};

struct nccl_call {
    struct call call;
    void *function; /* the library's */
    struct nccl_comm *comm;
    struct nccl_work *work;     /* that waits for the end of its group */
    struct nccl_batch *batches; /* that the call launches */
    bool in_group;
    int result; /* as the library gave it */
};

static inline struct nccl_call *nccl_call_of(const struct call *call) { return (struct nccl_call *)call; }

/* intercept.c. It needs no lock. */
int nccl_intercept(enum operation_id id, void *function, word *arguments, void *frame,
                   int (*forward)(void *, const word *));

/* comms.c */
extern const struct handler nccl_create_handler, nccl_free_handler;
extern uint64_t nccl_aborts; /* counts them */

/* NULL if it is not known. It is asked for its rank and size, so call it only once the program takes it for
 * ready. */
struct nccl_comm *nccl_ready_comm(word handle);
struct nccl_comm *nccl_known_comm(word handle);
void nccl_name_comm(struct event *event, const struct nccl_comm *comm);

/* Learns the handles that splits have given since. They are ready too, if the call that made them has
 * succeeded. */
void nccl_find_children(bool are_ready);

/* Adds to a counter, and returns it. */
int64_t nccl_count(struct map *counters, uint64_t key, int step);

/* works.c */
extern const struct handler nccl_factor_handler;

/* Describes a call in its event. Returns its work, or NULL if there is none to follow. */
struct nccl_work *nccl_work_of(struct call *call);

/* Frees a list of works. Those that the library has not taken give their numbers back. */
void nccl_works_free(struct nccl_work *works, bool were_launched);

/* batches.c */
struct nccl_batch *nccl_batches_of(struct nccl_work *works);

/* It needs no lock. */
void nccl_batches_enqueue(struct nccl_batch *batches, bool after);

/* Takes them once the library has answered. */
void nccl_batches_launched(struct nccl_batch *batches, int result);

/* Call the first before asking a communicator for its state, and the second if that is success. Neither needs
 * the lock. */
uint64_t nccl_latest_in_progress(void);
void nccl_finish_in_progress(struct nccl_comm *comm, uint64_t latest);

/* For those whose launch the program has not waited for. */
void nccl_abandon_in_progress(struct nccl_comm *comm);

#endif
