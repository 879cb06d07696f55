/* What is common to posting a message (messages.c) and a read, a write or an atomic (accesses.c). */
#ifndef VERBATIM_OFI_POST_H
#define VERBATIM_OFI_POST_H

#include "pending.h"

struct post {
    struct ofi_call layer_call;
    enum side side; /* of the endpoint; every access is on the transmit side */
    struct direction *direction;
    struct object *counter; /* that counts its completion, or NULL */
    uint64_t address, flags, data;
    uint64_t peer; /* the identity of the endpoint at the address, or 0 */
    word context;
    bool has_entry, has_data; /* it will get a completion entry; it carries remote CQ data */
    bool followed;            /* its buffers are described */
    bool is_retry;            /* it follows -FI_EAGAIN, and so is recorded after it is made */
    struct pending *pending;
};

/* Decodes the common arguments, and works out whether an entry or a counter will show the operation's
 * completion. It needs no lock. */
void post_decode(struct post *post, enum side side, enum counted kind);

/* Makes the call and records it. Of a run of calls that return -FI_EAGAIN, it may record only the first.
 * It needs no lock. */
ssize_t post_make(struct post *post, const struct handler *handler);

/* The steps of a handler. `expected` says what the entry will show, beyond its context. */
struct transfer *post_create_transfer(struct call *call);
void post_describe_buffers(struct call *call);
void post_enter(struct call *call, struct pending expected);
void post_leave(struct call *call);

/* For a call that gets a completion entry but no event. */
void post_expect_entry(struct post *post, struct pending expected);
void post_withdraw(void *post);

#endif
