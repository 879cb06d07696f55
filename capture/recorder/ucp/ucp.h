/* What the parts of the UCP layer share. */
#ifndef VERBATIM_UCP_H
#define VERBATIM_UCP_H

#include "../backlog.h"
#include "../call.h"
#include "api.h"

/* The body of every generated wrapper. Any thread may call it. */
word ucp_intercept(enum operation_id operation, word arguments[ABI_MAX_PARAMS], void *return_address,
                   void *frame);

struct worker {
    int64_t id;
    uint64_t identity;
    bool nested;       /* MPI or SHMEM made it */
    bool reached_self; /* it has accessed this process's own memory */
    struct backlog backlog;
};

struct endpoint {
    int64_t id;
    struct worker *worker;
    int queries_left; /* for the sockets that it lies between, which are known once it has connected */
    bool leads_to_self;
};

struct ucp_call {
    struct call call;
    word returned;
    struct worker *worker;
    struct endpoint *endpoint;
    /* The program's own, with what a legacy call passes as arguments. */
    struct ucp_request_parameters parameters;
    struct ucp_handler_parameters handler;
    uint64_t identity;         /* of a new worker */
    struct ucp_tag_info found; /* the message that a receive will get, if one is there already */
    bool has_found;
};

static inline struct ucp_call *ucp_call_of(const struct call *call) { return (struct ucp_call *)call; }

static inline bool ucp_is_request(word returned) { return returned - 1 < (word)UCS_ERR_LAST - 1; }

extern const struct handler ucp_context_handler, ucp_open_handler, ucp_close_handler, ucp_memory_handler,
    ucp_share_handler, ucp_message_handler, ucp_probe_handler, ucp_access_handler, ucp_sync_handler,
    ucp_progress_handler, ucp_request_handler;

/* Records an event that stands for the library calling the program, and then makes that call. It needs no
 * lock. */
word ucp_call_program(struct ucp_call *event, void (*prepare)(struct call *), word function,
                      const word *arguments);

/* Workers and endpoints. */

struct worker *ucp_worker(word handle);

/* It defines an endpoint that the library made by itself, if `of` is its worker. */
struct endpoint *ucp_endpoint(word handle, struct worker *of);
void ucp_forget_endpoint(word handle);

/* Sets the call's worker and endpoint from its arguments. Returns false if they are not recorded. */
bool ucp_find_subject(struct call *call);

/* These take the worker's lock, and so must be called without ours. */
uint64_t ucp_worker_identity(word handle);
void ucp_peek_at_message(struct ucp_call *whole);

/* Requests. */

/* A function to give the library in place of a completion callback. It needs no lock. */
word ucp_stand_in_for(word callback);

/* Points the call's arguments at a handler of ours that calls the program's. It needs no lock. */
void ucp_wrap_handler(struct ucp_call *whole);

struct transfer *ucp_request(word pointer);
void ucp_prepare_callback(struct call *call);

/* Makes the call's transfer; starts it; and ends it or files it under its request. */
struct transfer *ucp_create_transfer(struct call *call);
void ucp_post(struct call *call);
void ucp_posted(struct call *call);
/* Whether a call that has returned left its operation under way. */
bool ucp_is_pending(const struct call *call);

/* Sets a buffer from the call's arguments, in whatever datatype they have. It takes a reference to the type.
 */
void ucp_set_buffer(struct buffer *buffer, const struct call *call);
void ucp_describe_buffers(struct call *call);

/* Completes what a flush covers. */
void ucp_end_flush(struct transfer *flush, enum outcome outcome);

/* What a probe or an active message promised, until a call fetches it. */
struct claim {
    int64_t seq;
    struct ucp_tag_info info;
};

void ucp_claim(word handle, struct claim claim);

#endif
