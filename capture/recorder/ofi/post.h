/* What the posting of a message and that of a read, a write or an atomic share. */
#ifndef VERBATIM_OFI_POST_H
#define VERBATIM_OFI_POST_H

#include "pending.h"

struct post {
    struct ofi_call whole;
    enum side side; /* of the endpoint; every access is on that of sends */
    struct direction *direction;
    struct object *counter; /* that counts its end, or NULL */
    uint64_t address, flags, data;
    uint64_t peer; /* the identity of the endpoint at the address, or 0 */
    word context;
    bool has_entry, has_data;
    bool followed; /* its buffers are described */
    bool is_retry; /* it is recorded after it has been made */
    struct pending *pending;
};

/* Works out what will tell of the operation's end. It needs no lock. */
void post_decode(struct post *post, enum side side, enum counted kind);

/* Makes the call, and records it unless it is one of a run of refusals. It needs no lock. */
ssize_t post_make(struct post *post, const struct handler *handler);

/* The steps of a handler. `expected` says what the entry will show, beyond its context. */
struct transfer *post_create_transfer(struct call *call);
void post_describe_buffers(struct call *call);
void post_enter(struct call *call, struct pending expected);
void post_leave(struct call *call);

/* For a call that gets an entry and no row. */
void post_expect_entry(struct post *post, struct pending expected);
void post_withdraw(void *post);

#endif
