/* An operation that moves data, from its creation to its last completion. */
#ifndef VERBATIM_TRANSFER_H
#define VERBATIM_TRANSFER_H

#include "arrival.h"
#include "buffer.h"
#include "event.h"

struct transfer {
    int64_t id;        /* the seq of the call that created it */
    struct site *site; /* of the call that last started it */
    int references;
    bool active, persistent, blocking, one_sided;
    bool nested;        /* made by a higher layer, which watches the program's buffers itself */
    bool arrived;       /* its destination belongs to the library, and is passed on already full */
    bool has_status;    /* it receives a message */
    bool writes_unseen; /* it runs the program's code, or may write memory that it does not list */
    bool cancelled, calls_back;
    bool is_displaced; /* while a wait held it, the library reused its handle for another request */
    bool vague_status; /* MPICH leaves junk in the status of a nonblocking send-receive */
    int64_t source, source_tag;
    struct transfer *next_active, *previous_active, *next_completed;

    struct transfer
        *same_handle; /* the next with this handle; libraries share one among completed requests */
    uintptr_t handle;
    const struct call *claimed_by; /* the call, such as a wait, that is using its request */
    struct transfer *same_target;  /* the next in a list of accesses that await a flush */
    uint64_t returned_at;          /* orders it against flushes: a logical time, or a place in a backlog */
    const struct operation *operation;
    int64_t endpoint;
    struct worker *worker;
    int64_t announced_length; /* the length of a message that was announced before it arrived, or -1 */

    struct {
        int64_t count, ready;
        uint64_t digest; /* of each partition when it was marked ready */
    } partitions;

    struct arrival_watch arrival;
    struct buffer buffers[SIDE_COMPARE + 1];
};

/* The transfer that contains a buffer. */
static inline const struct transfer *transfer_of(const struct buffer *buffer) {
    return (const struct transfer *)((const char *)(buffer - buffer->side) -
                                     offsetof(struct transfer, buffers));
}

/* The pending transfers that are not nested, newest first. */
extern struct transfer_list {
    struct transfer *first;
    int64_t count, unseen_writers; /* the second counts those with `writes_unseen` */
} transfers_active;

struct transfer *transfer_create(void);
void transfer_release(struct transfer *transfer);

/* Takes a second reference to a transfer, for a new call that is just like the one that created it. Returns
 * false if it is still in use. */
bool transfer_reuse(struct transfer *transfer);

/* Measures the buffers, and describes them in the event that creates the transfer. */
void transfer_describe(struct transfer *transfer, struct event *event);

/* Gives the transfer the event's seq, once that is known. */
void transfer_set_id(struct transfer *transfer, const struct event *event);

void transfer_start(struct transfer *transfer, const struct event *event);
void transfer_watch(struct transfer *transfer, enum urgency urgency);

/* Reads the destination if the data began to arrive in the call that is returning. */
void transfer_watch_arrival(struct transfer *transfer);

/* Reads the guard bytes of the source. Few sources have any. */
static inline void transfer_watch_beside_source(struct transfer *transfer) {
    if (transfer->buffers[SIDE_SEND].is_guarded)
        buffer_watch_guard_bytes(&transfer->buffers[SIDE_SEND]);
}

/* Ends a transfer if it is active. completion.bytes is the length in its status, or -1. */
void transfer_complete(struct transfer *transfer, struct journal_completion completion);

/* For an operand or a result that is passed by value: the first describes it in the event, and the second
 * writes its snapshot. */
void transfer_describe_value(struct event *event, enum side side, const struct layout *type);
void transfer_keep_value(int64_t owner, enum side side, const void *bytes, int64_t size,
                         enum budget_kind budget);

/* Rereads the buffers of all active transfers, if they are few and the read budget allows. */
void transfers_watch(void);

/* Checks the guard bytes and the arrival of the newest few transfers, regardless of the budget. */
void transfers_watch_guard_bytes_and_arrival(void);

/* Takes the transfers that completed in this call off the active list. */
void transfers_retire(void);
/* Some transfers are reread for a few calls after they complete, to catch data that arrives late. */
bool transfers_have_late(void);
void transfers_watch_late(void);

#endif
