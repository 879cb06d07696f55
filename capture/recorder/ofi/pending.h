/* The operations whose completion entries are still to be read from a queue. */
#ifndef VERBATIM_OFI_PENDING_H
#define VERBATIM_OFI_PENDING_H

#include "ofi.h"

struct pending {
    struct pending *next; /* the next older one with the same context */
    struct object *endpoint;
    struct transfer *transfer; /* NULL if its buffer is not followed, or no longer */
    word context;
    enum side side;
    uint64_t kind;      /* FI_MSG, FI_TAGGED, FI_RMA or FI_ATOMIC */
    bool is_multi_recv; /* a multi-receive */
    uint64_t tag, mask;
    struct iovec room; /* the buffer of a multi-receive that is followed */
};

/* Adds an operation to its queue's list. It takes over the reference to the transfer. */
struct pending *ofi_expect(struct pending described);

/* Takes an operation off the queue's list, and cancels it unless it has ended. */
void ofi_withdraw(struct object *queue, word context, const struct pending *pending);

/* Ends what an endpoint leaves pending as it is closed. */
void ofi_drop_pending(struct object *endpoint);

/* Data that came without a receive of its own: a message in the buffer of a multi-receive, or the remote
 * CQ data of a write. */
struct arrival {
    enum operation_id operation;
    struct object *object; /* a reference to the endpoint or the queue, or NULL if nothing came */
    struct iovec place;
    bool is_in_room, has_data;
    uint64_t data;
};

/* Completes the operation that an entry belongs to, and returns what else arrived with it. The fields that
 * the entry's format lacks must be 0. */
struct arrival ofi_take_entry(struct object *queue, const struct fi_error_entry *ended,
                              enum fi_format format);

/* Gives an arrival an event of its own, after that of the call which read its entry. It needs no lock. */
void ofi_record_arrival(struct arrival *arrival, const struct call *read);

#endif
