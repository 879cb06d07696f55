/* The tally behind device_work_pending. It never asks the driver, and where it loses track it errs towards
 * "pending". None of this needs the lock. */
#ifndef VERBATIM_DEVICE_WORK_H
#define VERBATIM_DEVICE_WORK_H

#include "sync.h"

/* Work is numbered from 1, in the order in which it was enqueued. */
uint64_t work_latest(void);

void work_enqueued(gpu_context context, void *stream);

/* Work on a stream that is not known. It is over once every context in use has been synchronised. */
void work_enqueued_anywhere(void);

/* A blocking copy has returned. An upload has waited for its stream; any other copy may not have. */
void work_uploaded(gpu_context context, void *stream);
void work_copied(gpu_context context, void *stream);

/* A call has succeeded. It covers no work after `latest`, which another thread may have added meanwhile. */
void work_synchronised(const struct sync_call *call, uint64_t latest);

bool work_seen_pending(void);

/* A null stream is the one that can be asked about safely, since nobody can destroy it. */
struct null_stream_work {
    gpu_context context;
    uint64_t latest; /* or 0 if there is none */
    bool is_blocking_copy;
};

bool work_on_any_null_stream(void);
struct null_stream_work work_on_null_stream(gpu_context context);
void work_on_null_stream_seen(struct null_stream_work work, bool finished);

/* Says that the program has ways to enqueue work that are not watched. It calls nothing in the C library. */
void work_may_be_unseen(void);

#endif
