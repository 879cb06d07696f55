/* A readback is a read of GPU memory that is enqueued on one of the program's streams, so that it sees the
 * memory as it is when the stream gets there.
 * 1. A function here enqueues copies or digest kernels that write to pinned memory, and an event after
 *    them. It takes the bytes if they are few or the budget allows, and otherwise digests.
 * 2. readback_finished polls the event. Nothing here waits for the stream.
 * 3. readback_write turns the results into snapshots, and readback_release frees them. */
#ifndef VERBATIM_DEVICE_READBACK_H
#define VERBATIM_DEVICE_READBACK_H

#include "../evidence.h"
#include "stream.h"

struct readback;
struct gpu;

/* Sets up the pinned pool and the digest kernel for the GPU that holds an address. That can wait for the
 * device, so call it before the program can have enqueued work that waits for a peer: when the library
 * allocates its heap. */
void readback_prepare(uintptr_t address);

/* The same for the kernels of reading.h. Returns the GPU, or NULL. */
struct gpu *readback_prepare_readings(enum vendor_id vendor, struct gpu_place place);

/* A source or a destination to read back. */
struct readback_request {
    uintptr_t start;
    int64_t length;
    enum side side;
    enum budget_kind budget;
    int64_t target_offset; /* as in struct buffer: -1 unless it is to be compared with a window snapshot */
    bool one_of_several;   /* it is only segment `segment` of its buffer */
    int64_t segment;
};

/* This function and the next two enqueue a readback. They return NULL if nothing can be read: the level
 * is none, the pool is full, the stream is building a graph, or the GPU cannot read all of the memory. */
struct readback *readback_range(const struct stream *stream, struct readback_request request);

/* Reads back the GPU memory that a window exposes, or that all windows do with EVERY_WINDOW. */
struct readback *readback_windows(const struct stream *stream, int64_t window);

/* Reads nothing, and only tells when the stream has come this far. It works at every level. */
struct readback *readback_marker(const struct stream *stream);

/* Reserves a record: `size` bytes of pinned memory that the caller's own kernels are to fill. Returns NULL
 * if there is no room. The caller launches the kernels and then calls readback_submit, in a vendor scope (see
 * vendor.h). It does both without the lock, since a launch blocks while the stream's queue is full. A
 * readback that is never submitted counts as finished, with no result. */
struct readback *readback_reserve(struct gpu *gpu, int64_t size);
unsigned char *readback_record(const struct readback *readback);
void readback_submit(struct readback *readback, const struct stream *stream);

/* Whether at least half of the pool would be free after a record of that size. */
bool readback_pool_is_roomy(const struct gpu *gpu, int64_t size);

bool readback_finished(struct readback *readback);

/* Whether a finished readback has results. It has none if the GPU has faulted or been reset. */
bool readback_succeeded(const struct readback *readback);

/* Writes a finished readback to the journal, as the snapshots that the host would have written had it read
 * the memory now. A readback of windows ignores the owner, and leaves out regions that have been removed
 * since. */
void readback_write(struct readback *readback, int64_t owner, unsigned marks);

/* For a finished readback of a range: the digest of the whole range; and its bytes, or NULL. */
uint64_t readback_digest(const struct readback *readback);
const void *readback_bytes(const struct readback *readback);

/* Every readback must be released, finished or not. It accepts NULL. */
void readback_release(struct readback *readback);

#endif
