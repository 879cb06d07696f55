/* GPU memory, for the parts of the recorder that need not know the vendor. The files of this folder do
 * four jobs:
 * - They call CUDA's driver and HIP's runtime (vendor.h, cuda.c, hip.c, gpu.h).
 * - They intercept the program's GPU calls, to know whether its work is pending (hooks.h, sync.h, work.h).
 * - They read GPU memory while the host waits, for MPI and UCP (read.c, kernel_digests.c).
 * - They have the program's own stream read it, for NCCL and on-stream SHMEM (readback.h, reading.h,
 *   graph_log.h).
 *
 * The functions here need the recorder's lock unless they say otherwise. */
#ifndef VERBATIM_DEVICE_H
#define VERBATIM_DEVICE_H

#include "../memory.h"
#include "vendor.h"

enum {
    DEVICE_VIEW = 1 << 20,          /* the most bytes in one copy */
    DEVICE_KERNEL_FROM = 128 << 10, /* shorter reads are copies; see traces/gpu/README.md */
    DEVICE_MOMENT_NS = 8000,        /* see device_just_read */
    DEVICE_CHUNK = 64 << 10,        /* the fewest bytes that the kernel digests as a chunk */
};

/* An allocation of a GPU runtime's. */
struct device_range {
    enum vendor_id vendor;
    struct pointer_facts facts;
};

/* Reads the settings. */
void device_start(void);

/* The slow path of device_find. */
const struct device_range *device_look_up(uintptr_t address);

/* False if no memory can be a GPU runtime's. */
static inline bool device_may_exist(void) { return vendor_any_loaded || vendor_search_is_due(); }

/* The GPU runtime's allocation that holds an address, or NULL. The result is valid until the next call. */
static inline const struct device_range *device_find(uintptr_t address) {
    return device_may_exist() ? device_look_up(address) : NULL;
}

static inline enum memory device_memory_at(uintptr_t address) {
    const struct device_range *range = device_find(address);
    return range ? range->facts.memory : MEMORY_HOST;
}

/* Whether the address is in memory that the host must not read in place. That includes managed memory,
 * whose pages a read would migrate. */
static inline bool device_holds(uintptr_t address) {
    return device_may_exist() && !memory_is_plain(address) && device_memory_at(address) >= MEMORY_MANAGED;
}

/* The cost of reading GPU memory, as the number of bytes of host memory that could be read in the same
 * time. */
int64_t device_read_cost(int64_t length, enum memory memory);

/* Whether so little time has passed since a reading that the program can hardly have used the GPU. */
static inline bool device_just_read(int64_t read_at) { return recorder.now - read_at < DEVICE_MOMENT_NS; }

/* Lookups and copies are cached for one step of the recorder (see recorder_run). This drops the cache, so
 * that memory can be read again within a step. */
void device_refresh(void);

/* Returns a host copy of GPU memory that is valid until the next read, or NULL. A copy of more than
 * DEVICE_VIEW bytes is made in memory from malloc. */
const void *device_view(uintptr_t start, size_t length);

/* A range of GPU memory, and its copy on the host. */
struct device_slice {
    uintptr_t start, end;
    const unsigned char *bytes; /* valid until the next read */
};

/* Copies several slices of one GPU with a single wait. Together they may hold about DEVICE_VIEW bytes at
 * most. */
bool device_gather(struct device_slice *slices, size_t count);

/* Has a kernel compute the digest of each `piece` bytes of a range that starts at `offset` in its payload.
 * `piece` is DIGEST_BLOCK, a multiple of DEVICE_CHUNK or the whole length. Returns false if the range
 * should be copied instead. */
bool device_digest(uintptr_t start, int64_t length, int64_t offset, int64_t piece, uint64_t *digests);

/* A wait for the GPU takes longer than most reads. So the reads that a call's entry or exit will need can
 * be queued, and then made with one wait. A later device_view of a queued range, or device_digest of it
 * from offset 0, needs no wait. A range that does not fit in the batch is read when it is asked for. */
void device_queue_view(uintptr_t start, size_t length);
void device_queue_digest(uintptr_t start, int64_t length);
void device_read_queued(void);

/* False until the program may have enqueued GPU work. It keeps the checks below cheap in a job without
 * GPUs, and needs no lock. */
extern atomic_bool device_has_had_work;

static inline bool device_is_unused(void) {
    return !atomic_load_explicit(&device_has_had_work, memory_order_relaxed);
}

void device_ask_null_streams(uintptr_t address);

/* Call this before an operation first reads an address. If the GPU can write there, it waits for the last
 * bytes of any blocking copy that has returned, as the libraries do. It also learns whether the null
 * stream's other work has finished. */
static inline void device_await_null_stream(uintptr_t address) {
    if (!device_is_unused())
        device_ask_null_streams(address);
}

/* Whether kernels or copies that the program enqueued may still be running. It needs no lock. */
bool device_work_pending(void);

/* Whether such work may be running, and could write memory of that kind. */
static inline bool device_work_may_write(enum memory memory) {
    if (device_is_unused() || !device_work_pending())
        return false;
    return memory != MEMORY_HOST || vendor_kernels_write_host_memory();
}

/* Notes that the program has freed an allocation. It needs no lock. */
void device_freed(uintptr_t start);

/* Calls `visit` for each allocation that the program has freed since the last time, in order. Returns
 * false if the list overflowed. The list is only a hint: the program may also free memory by calls that
 * are not intercepted. */
bool device_each_freed(void (*visit)(uintptr_t start));

/* Whether a function is part of a GPU runtime. It needs no lock. */
bool device_runtime_owns(const void *code);

#endif
