/* Tracks which streams have pending work, for device_work_pending. It goes only by the program's
 * intercepted calls, and never asks the driver. Where it loses track, it errs towards "pending". None of
 * this needs the recorder's lock. */
#ifndef VERBATIM_DEVICE_WORK_H
#define VERBATIM_DEVICE_WORK_H

#include "sync.h"

/* Returns the number of the latest work. Work is numbered from 1, in the order in which it was enqueued. */
uint64_t work_latest(void);

void work_enqueued(gpu_context context, void *stream);

/* Work on a stream that is not known. It is over once every context in use has been synchronised. */
void work_enqueued_anywhere(void);

/* Call one of these when a blocking copy has returned. An upload has waited for its stream's earlier work;
 * a copy in an unknown direction may not have. */
void work_uploaded(gpu_context context, void *stream);
void work_copied(gpu_context context, void *stream);

/* Call this when a synchronising call has succeeded. `latest` is what work_latest returned before the
 * call, which does not cover work that another thread has added since. */
void work_synchronised(const struct sync_call *call, uint64_t latest);

/* Whether work that was seen to be enqueued is still pending. */
bool work_seen_pending(void);

/* The pending work on a context's null stream. Only a null stream is safe to query, since nobody can
 * destroy it. */
struct null_stream_work {
    gpu_context context;
    uint64_t latest; /* or 0 if there is none */
    bool is_blocking_copy;
};

bool work_on_any_null_stream(void);
struct null_stream_work work_on_null_stream(gpu_context context);
/* Reports what a query of that stream showed. */
void work_on_null_stream_seen(struct null_stream_work work, bool finished);

/* Notes that the program can enqueue work by calls that are not intercepted. It calls nothing in the C
 * library. */
void work_may_be_unseen(void);

#endif
