/* The operations whose entries are still to come out of a completion queue. */
#ifndef VERBATIM_OFI_PENDING_H
#define VERBATIM_OFI_PENDING_H

#include "ofi.h"

struct pending {
    struct pending *next; /* with the same context, and older */
    struct object *endpoint;
    struct transfer *transfer; /* NULL if its buffer is not followed, or no longer */
    word context;
    enum side side;
    bool tagged, takes_many;
    uint64_t tag, mask;
    struct iovec room; /* of a multi-receive that is followed */
};

/* Takes over the reference to the transfer. */
struct pending *ofi_expect(struct pending described);

/* Takes an operation off the queue's list, and cancels it unless it has ended. */
void ofi_withdraw(struct object *queue, word context, const struct pending *pending);

/* Ends what an endpoint leaves pending as it is closed. */
void ofi_drop_pending(struct object *endpoint);

/* A message in the buffer of a multi-receive. */
struct arrival {
    struct object *endpoint; /* a reference, or NULL if there is no message */
    struct iovec place;
    bool is_in_room;
};

/* Ends the operation of an entry. What its format lacks must be 0. */
struct arrival ofi_take_entry(struct object *queue, const struct fi_error_entry *ended,
                              enum fi_format format);

#endif
