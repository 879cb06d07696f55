/* The recorder's own resources on each GPU that holds the program's buffers. They are allocated once, and
 * their memory is all pinned host memory: the recorder takes none of the device's. */
#ifndef VERBATIM_DEVICE_GPU_H
#define VERBATIM_DEVICE_GPU_H

#include "device.h"

enum {
    GPU_STAGING = 4 * DEVICE_VIEW,
    GPU_RESULTS = 1 << 16,
    GPU_QUEUED_DIGESTS = 32,
    GPU_QUEUED_CHUNKS = 512
};

/* One of the recorder's own streams. If a wait times out, the stream is `stalled`: it may still write its
 * output, so it is not used again until it is idle. */
struct own_stream {
    void *stream, *event;
    bool stalled, event_is_recorded;
};

enum gpu_kernel { KERNEL_DIGEST, KERNEL_READ, KERNEL_READ_RARE, KERNEL_CLAIM, KERNEL_SEAL, KERNEL_COUNT };

struct gpu {
    struct gpu *next;
    struct vendor *vendor;
    struct gpu_place place;
    bool lost; /* the program has reset the device */

    struct own_stream copies, kernels;
    struct gpu_pinned {
        unsigned char staging[GPU_STAGING];
        uint64_t results[GPU_RESULTS], queued_results[GPU_QUEUED_DIGESTS][GPU_QUEUED_CHUNKS];
    } * pinned;
    uint64_t pinned_serial; /* the runtime's id for `pinned`, which a reset ends */

    void *functions[KERNEL_COUNT]; /* NULL until their module is loaded */
    bool module_tried[MODULE_COUNT];
    uint8_t slow_launches; /* a bit for each of the last eight launches */
    /* Kernels are avoided until this time, after slow launches. See note_launch in kernel_digests.c. */
    int64_t contended_until, backoff_ns;
    int64_t locked_byte; /* see time_slicing.c; 0 if the GPU runs processes at once */
    struct pool *pool;
    struct graph_reader *graphs;
};

/* The GPU at a place, set up if need be; or NULL. */
struct gpu *gpu_at(enum vendor_id vendor, struct gpu_place place);

static inline bool is_same_place(struct gpu_place a, struct gpu_place b) {
    return a.ordinal == b.ordinal && a.context == b.context;
}

static inline bool gpu_is_at(const struct gpu *gpu, struct gpu_place place) {
    return is_same_place(gpu->place, place);
}

/* Whether the program has reset the device, which destroys the recorder's streams and pinned memory there. */
bool gpu_is_lost(struct gpu *gpu);

/* Begins a vendor scope (see vendor.h) with this GPU current. If it returns true, end the scope with
 * vendor_leave. */
bool gpu_enter(struct gpu *gpu, struct vendor_scope *scope);

/* The functions below must be called in a vendor scope. */

/* Waits for the stream, for as long as moving that many bytes can reasonably take, plus the timeout. */
bool own_stream_wait(struct vendor *vendor, struct own_stream *own, int64_t bytes, int64_t timeout_ns);
bool own_stream_is_ready(struct vendor *vendor, struct own_stream *own);

/* Enqueues a copy to pinned memory. */
bool gpu_copy(struct gpu *gpu, void *stream, unsigned char *to, uintptr_t start, int64_t length);

/* Whether every byte of a range is mapped. A copy from an unmapped address only fails, but a kernel's
 * fault would end the job. */
bool gpu_is_mapped(struct gpu *gpu, uintptr_t start, int64_t length);

/* Loads a module's kernels, unless settings forbid it. Loading waits for kernels that are running. */
void gpu_load_module(struct gpu *gpu, enum gpu_module module);

/* Launches a kernel that has been loaded, with `groups` thread blocks. */
bool gpu_launch(struct gpu *gpu, enum gpu_kernel kernel, unsigned groups, void *stream, void **arguments);

/* The arguments of the kernel in digest_kernel.hip. */
struct digest_launch {
    uintptr_t start;
    int64_t length, first_block, chunk;
    uint64_t *chunk_digests, *block_digests; /* pinned; either may be NULL */
};

bool gpu_launch_digest(struct gpu *gpu, void *stream, struct digest_launch launch);

/* The smallest chunk size that cuts a range into at most GPU_CHUNKS chunks, which is enough to fill a GPU.
 * It is a power of two. */
enum { GPU_CHUNKS = 4096 };
int64_t gpu_chunk_size(int64_t length);

#endif
