/* A capture is a read of GPU memory that is enqueued on one of the program's streams, so that it sees the
 * memory as it is when the stream gets there. It has nothing to do with CUDA's stream capture, which these
 * files call building a graph.
 * 1. A function here enqueues copies or digest kernels that write to pinned memory, and an event after
 *    them. It takes the bytes if they are few or the budget allows, and otherwise digests.
 * 2. capture_finished polls the event. Nothing here waits for the stream.
 * 3. capture_write turns the results into snapshots, and capture_release frees them. */
#ifndef VERBATIM_DEVICE_CAPTURE_H
#define VERBATIM_DEVICE_CAPTURE_H

#include "../evidence.h"
#include "stream.h"

struct capture;
struct gpu;

/* Sets up the pinned pool and the digest kernel for the GPU that holds an address. That can wait for the
 * device, so call it before the program can have enqueued work that waits for a peer: when the library
 * allocates its heap. */
void capture_prepare(uintptr_t address);

/* The same for the kernels of reading.h. Returns the GPU, or NULL. */
struct gpu *capture_prepare_readings(enum vendor_id vendor, struct gpu_place place);

/* A source or a destination to capture. */
struct capture_request {
    uintptr_t start;
    int64_t length;
    enum side side;
    enum budget_kind budget;
    int64_t target_offset; /* as in struct buffer: -1 unless it is to be compared with a window snapshot */
    bool one_of_several;   /* it is only segment `segment` of its buffer */
    int64_t segment;
};

/* This function and the next two enqueue a capture. They return NULL if nothing can be captured: the level
 * is none, the pool is full, the stream is building a graph, or the GPU cannot read all of the memory. */
struct capture *capture_range(const struct stream *stream, struct capture_request request);

/* Captures the GPU memory that a window exposes, or that all windows do with EVERY_WINDOW. */
struct capture *capture_windows(const struct stream *stream, int64_t window);

/* Reads nothing, and only tells when the stream has come this far. It works at every level. */
struct capture *capture_marker(const struct stream *stream);

/* Reserves a record: `size` bytes of pinned memory that the caller's own kernels are to fill. Returns NULL
 * if there is no room. The caller launches the kernels and then calls capture_submit, in a visit (see
 * vendor.h). It does both without the lock, since a launch blocks while the stream's queue is full. A
 * capture that is never submitted counts as finished, with no result. */
struct capture *capture_reserve(struct gpu *gpu, int64_t size);
unsigned char *capture_record(const struct capture *capture);
void capture_submit(struct capture *capture, const struct stream *stream);

/* Whether at least half of the pool would be free after a record of that size. */
bool capture_pool_is_roomy(const struct gpu *gpu, int64_t size);

bool capture_finished(struct capture *capture);

/* Whether a finished capture has results. It has none if the GPU has faulted or been reset. */
bool capture_succeeded(const struct capture *capture);

/* Writes a finished capture to the journal, as the snapshots that the host would have written had it read
 * the memory now. A capture of windows ignores the owner, and leaves out regions that have been removed
 * since. */
void capture_write(struct capture *capture, int64_t owner, unsigned marks);

/* For a finished capture of a range: the digest of the whole range; and its bytes, or NULL. */
uint64_t capture_digest(const struct capture *capture);
const void *capture_bytes(const struct capture *capture);

/* Every capture must be released, finished or not. It accepts NULL. */
void capture_release(struct capture *capture);

#endif
