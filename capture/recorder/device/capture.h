/* Evidence that is taken when a stream reaches it, and written later. Nothing here waits for the
 * stream. Bytes are taken if they are few or affordable, and otherwise digests. */
#ifndef VERBATIM_DEVICE_CAPTURE_H
#define VERBATIM_DEVICE_CAPTURE_H

#include "../evidence.h"
#include "stream.h"

struct capture;
struct gpu;

/* Sets up the pool and the kernel for the GPU that holds an address. That can wait for the device,
 * so call it before the program can have enqueued a wait: when the library hands out its heap. */
void capture_prepare(uintptr_t address);

/* The same for the kernels of reading.h. Returns the GPU, or NULL. */
struct gpu *capture_prepare_readings(enum vendor_id vendor, struct gpu_place place);

/* A source or a destination. */
struct capture_request {
    uintptr_t start;
    int64_t length;
    enum side side;
    enum budget_kind budget;
    int64_t target_offset; /* as in struct buffer: -1 unless it is to be compared with a window snapshot */
    bool one_of_several;   /* it is that segment of a buffer, and not all of one */
    int64_t segment;
};

/* Each of these enqueues, and returns NULL if nothing can be taken: the level is none, the pool is
 * full, the stream is building a graph, or the GPU cannot read all of the memory. */
struct capture *capture_range(const struct stream *stream, struct capture_request request);

/* What a window exposes of GPU memory, or all windows with EVERY_WINDOW. */
struct capture *capture_windows(const struct stream *stream, int64_t window);

/* Takes nothing, and only tells when the stream has come this far. It works at every level. */
struct capture *capture_marker(const struct stream *stream);

/* Borrows a record, which the caller's own work on a stream is to fill; or returns NULL. A launch blocks
 * while the stream's queue is full, so that work and capture_submit, which follows it, are made without the
 * lock and in a visit. One that is never submitted counts as finished, with nothing to show. */
struct capture *capture_reserve(struct gpu *gpu, int64_t size);
unsigned char *capture_record(const struct capture *capture);
void capture_submit(struct capture *capture, const struct stream *stream);

/* Whether a record of that size would leave plenty for others. */
bool capture_pool_is_roomy(const struct gpu *gpu, int64_t size);

bool capture_finished(struct capture *capture);

/* A capture also finishes, with nothing to show, if the GPU faults or is reset. */
bool capture_succeeded(const struct capture *capture);

/* Writes a finished capture at the current boundary, as the snapshots that observe.c or window_snapshot.c
 * would have written then. A window snapshot ignores the owner, and leaves out regions that have been
 * removed. */
void capture_write(struct capture *capture, int64_t owner, unsigned marks);

/* Of a finished range: the digest of all of it; and its bytes, or NULL. */
uint64_t capture_digest(const struct capture *capture);
const void *capture_bytes(const struct capture *capture);

/* Every capture must be released, finished or not. It accepts NULL. */
void capture_release(struct capture *capture);

#endif
