/* The UCP layer of the recorder. It records the program's own calls, and can also record those that MPI or
 * SHMEM makes beneath it, which are called nested. The library's calls to the program, such as callbacks
 * and active message handlers, get events too. The functions here need the recorder's lock unless they say
 * otherwise. */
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
    uint64_t identity;        /* UCX's unique id, which peers find in its address */
    bool nested;              /* MPI or SHMEM created it */
    bool is_destroyed;        /* ucp_worker_destroy has been called */
    bool reached_self;        /* it has accessed this process's own memory */
    bool was_handed_endpoint; /* one that no call created */
    struct backlog backlog;   /* its accesses that a flush has yet to complete */
};

struct endpoint {
    int64_t id;
    struct worker *worker;
    int queries_left; /* attempts to learn its sockets' addresses, known once it has connected */
    bool leads_to_self;
};

struct ucp_call {
    struct call call;
    word returned;
    struct worker *worker;
    struct endpoint *endpoint;
    /* A copy of the program's parameters. For a legacy call, it is filled in from the arguments. */
    struct ucp_request_parameters parameters;
    struct ucp_handler_parameters handler;
    uint64_t identity;         /* of a new worker */
    struct ucp_tag_info found; /* the message that a receive will get, if one is there already */
    bool has_found;
};

static inline struct ucp_call *ucp_call_of(const struct call *call) { return (struct ucp_call *)call; }

/* Whether a ucs_status_ptr_t is a request, rather than NULL or an error code. */
static inline bool ucp_is_request(word returned) { return returned - 1 < (word)UCS_ERR_LAST - 1; }

extern const struct handler ucp_context_handler, ucp_open_handler, ucp_close_handler, ucp_memory_handler,
    ucp_share_handler, ucp_message_handler, ucp_probe_handler, ucp_access_handler, ucp_sync_handler,
    ucp_progress_handler, ucp_request_handler;

/* Records an event that stands for the library calling one of the program's functions, and then calls that
 * function. It needs no lock. */
word ucp_call_program(struct ucp_call *event, void (*prepare)(struct call *), word function,
                      const word *arguments);

/* Workers and endpoints. */

struct worker *ucp_worker(word handle);

/* Finds an endpoint. One that is not known was created by the library itself; it is then defined as an
 * endpoint of `of`, unless that is NULL. */
struct endpoint *ucp_endpoint(word handle, struct worker *of);
void ucp_forget_endpoint(word handle);

/* Sets the call's worker and endpoint, or its transfer, from its arguments. Returns false if the call is
 * not to be recorded. */
bool ucp_find_subject(struct call *call);

/* These take UCX's lock on the worker, and so must be called without the recorder's. */
uint64_t ucp_worker_identity(word handle);
void ucp_peek_at_message(struct ucp_call *layer_call);

/* Requests. */

/* Returns the function to give the library in place of a completion callback. It needs no lock. */
word ucp_wrap_callback(word callback);

/* Points the call's arguments at a handler of ours that calls the program's. It needs no lock. */
void ucp_wrap_handler(struct ucp_call *layer_call);

struct transfer *ucp_request(word pointer);
void ucp_prepare_callback(struct call *call);

/* One thread may run a request's callback before the call that created the request, in another thread, has
 * registered it. This waits for that, and must be called without the lock. */
void ucp_await_registration(word request);

/* The three steps of a call that starts an operation. The first creates its transfer, and the second
 * starts that. The third completes it, or registers it under its request if it is still pending. */
struct transfer *ucp_create_transfer(struct call *call);
void ucp_post(struct call *call);
void ucp_posted(struct call *call);
/* Whether a call that has returned left its operation under way. */
bool ucp_is_pending(const struct call *call);

/* ucp_set_buffer sets a buffer from the call's arguments, and takes a reference to its type.
 * ucp_describe_buffers adds the buffers to the event, and drops those references. */
void ucp_set_buffer(struct buffer *buffer, const struct call *call);
void ucp_describe_buffers(struct call *call);

/* Completes the accesses that a flush or an endpoint's close covers. */
void ucp_end_flush(struct transfer *flush, enum outcome outcome);

/* A message that a probe has removed or an active message handler was told of, until a call receives its
 * data. */
struct claim {
    int64_t seq;
    struct ucp_tag_info info;
};

void ucp_claim(word handle, struct claim claim);

#endif
