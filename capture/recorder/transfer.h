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
    bool nested;        /* a higher layer's own, which watches the program's buffers itself */
    bool arrived;       /* its destination is the library's, and is handed over full */
    bool has_status;    /* it receives a message */
    bool writes_unseen; /* it runs the program's code, or may write a buffer that it does not list */
    bool cancelled, calls_back;
    bool is_displaced; /* while it was claimed, another was filed under its handle */
    bool vague_status; /* MPICH leaves junk in the status of a nonblocking send-receive */
    int64_t source, source_tag;
    struct transfer *next_active, *previous_active;

    struct transfer *same_handle; /* libraries give one handle to all that finish at once */
    uintptr_t handle;
    const struct call *claimed_by;
    struct transfer *same_target;
    uint64_t returned_at; /* the boundary from which a flush covers it */
    const struct operation *operation;
    int64_t endpoint;
    struct worker *worker;
    int64_t promised; /* the length of a message that was announced, or -1 */

    struct {
        int64_t count, ready;
        uint64_t digest; /* of each partition when it was marked ready */
    } partitions;

    struct arrival_watch arrival;
    struct buffer buffers[SIDE_COMPARE + 1];
};

static inline const struct transfer *transfer_of(const struct buffer *buffer) {
    return (const struct transfer *)((const char *)(buffer - buffer->side) -
                                     offsetof(struct transfer, buffers));
}

extern struct transfer_list {
    struct transfer *first;
    int64_t count, unseen_writers;
} transfers_active;

struct transfer *transfer_create(void);
void transfer_release(struct transfer *transfer);

/* Takes a second reference to a transfer, for a new call that is just like the one that created it. Returns
 * false if it is still in use. */
bool transfer_reuse(struct transfer *transfer);

/* Measures the buffers, and describes them in the event that creates the transfer. */
void transfer_describe(struct transfer *transfer, struct event *event);

/* Gives the transfer the event's seq, once that is known. */
void transfer_name(struct transfer *transfer, const struct event *event);

void transfer_start(struct transfer *transfer, const struct event *event);
void transfer_watch(struct transfer *transfer, enum urgency urgency);

/* Reads its destination if the data has begun to arrive in the call that is returning. */
void transfer_watch_arrival(struct transfer *transfer);

/* Ends a transfer if it is active. Bytes are what its status says, or -1. */
void transfer_complete(struct transfer *transfer, struct journal_completion completion);

/* Describes, and then records, an operand or a result that lies in no buffer. */
void transfer_describe_value(struct event *event, enum side side, const struct layout *type);
void transfer_keep_value(int64_t owner, enum side side, const void *bytes, int64_t size,
                         enum budget_kind budget);

/* Watches every active transfer, if they are few, for as long as that can be afforded. */
void transfers_watch(void);

/* Watches the guard bytes and the arrival of the latest few, whatever can be afforded. */
void transfers_watch_guard_bytes_and_arrival(void);

/* Forgets what completed in this call, or reads again what completed lately for data that came late. */
void transfers_retire(void);
bool transfers_have_late(void);
void transfers_watch_late(void);

#endif
