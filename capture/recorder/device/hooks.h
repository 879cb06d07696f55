/* What the watched GPU calls are, and what is done about them. None of this needs the lock. */
#ifndef VERBATIM_DEVICE_HOOKS_H
#define VERBATIM_DEVICE_HOOKS_H

#include "../../abi/abi.h"
#include "sync.h"

enum action {
    WAIT_FOR_STREAM,
    QUERY_STREAM,
    WAIT_FOR_EVENT,
    QUERY_EVENT,
    WAIT_FOR_DEVICE,
    RECORD_EVENT,
    ORDER_AFTER_EVENT,
    DESTROY_STREAM,
    ENQUEUE,
    UPLOAD,             /* a blocking copy, which may return before its last bytes have reached the device */
    ENQUEUE_CONFIGURED, /* the stream is in a CUlaunchConfig */
    COPY_OF_KIND,       /* it waits, uploads or enqueues, by its hipMemcpyKind */
    FREE,
    TAKE_ERROR,
    PEEK_AT_ERROR,
    FIND_FUNCTION,
};

enum { NONE = -1 };

struct hook {
    const char *name;
    enum vendor_id vendor;
    enum action action;
    int stream; /* which argument */
    bool per_thread;
};

/* Whether a function that the program looks up by name is one that we watch; and what to give it instead. */
bool hooks_watch(const char *name);
void *hooks_wrap(const char *name, void *function);

/* Makes one of the program's calls, and tells those who want to know. */
int sync_forward(const struct hook *hook, abi_function next, const word arguments[ABI_MAX_PARAMS],
                 void *return_address, const void *frame);

/* The tally behind device_work_pending. */
void work_enqueued(void *stream);
void work_synchronised(const struct sync_call *call);
bool work_seen_pending(void);

/* The null stream is the one that can be asked about safely, since nobody can destroy it. */
struct null_stream_work {
    uint64_t latest; /* or 0 if there is none */
    bool is_upload;
};

void work_uploaded(void *stream);
struct null_stream_work work_on_null_stream(void);
void work_on_null_stream_seen(struct null_stream_work work, bool finished);

/* Says that the program has ways to enqueue work that are not watched. */
void work_may_be_unseen(void);

void work_freed(uintptr_t start);

#endif
