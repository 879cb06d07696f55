/* GPU memory, for the parts of the recorder that know no vendor. */
#ifndef VERBATIM_DEVICE_H
#define VERBATIM_DEVICE_H

#include "../memory.h"
#include "vendor.h"

enum {
    DEVICE_VIEW = 1 << 20,          /* the most that one copy brings */
    DEVICE_KERNEL_FROM = 128 << 10, /* shorter reads are copies; see traces/gpu/README.md */
    DEVICE_MOMENT_NS = 8000,
    DEVICE_CHUNK = 64 << 10, /* the smallest slice that the kernel gives a digest of */
};

/* An allocation of a GPU runtime's. */
struct device_range {
    enum vendor_id vendor;
    struct pointer_facts facts;
};

/* Reads the settings. */
void device_start(void);

const struct device_range *device_look_up(uintptr_t address);

/* False if no memory can be a GPU runtime's. */
static inline bool device_may_exist(void) { return vendor_any_loaded || vendor_search_is_due(); }

/* The allocation that holds an address now, or NULL. The answer lasts until the next call. */
static inline const struct device_range *device_find(uintptr_t address) {
    return device_may_exist() ? device_look_up(address) : NULL;
}

static inline enum memory device_memory_at(uintptr_t address) {
    const struct device_range *range = device_find(address);
    return range ? range->facts.memory : MEMORY_HOST;
}

/* Whether the host must not touch it. Touching managed memory would move it. */
static inline bool device_holds(uintptr_t address) {
    return device_may_exist() && !memory_is_plain(address) && device_memory_at(address) >= MEMORY_MANAGED;
}

/* How many bytes of its own memory the host could read in the same time. */
int64_t device_read_cost(int64_t length, enum memory memory);

/* Whether so little time has passed since a reading that the program can hardly have used the GPU. */
static inline bool device_just_read(int64_t read_at) { return recorder.now - read_at < DEVICE_MOMENT_NS; }

/* Answers and copies are reused within one step of the recorder. Call this to read again within one. */
void device_refresh(void);

/* A copy that lasts until the next read, or NULL. Past DEVICE_VIEW bytes it takes memory of its own. */
const void *device_view(uintptr_t start, size_t length);

/* Many slices that are copied with one wait. */
struct device_slice {
    uintptr_t start, end;
    const unsigned char *bytes; /* lasts until the next read */
};

/* Together they hold about DEVICE_VIEW bytes at most. */
bool device_gather(struct device_slice *slices, size_t count);

/* Has the kernel digest a range that starts at `offset` in its payload, piece by piece. A piece is a
 * block, or a multiple of DEVICE_CHUNK, or all of it. Returns false if it should be copied instead. */
bool device_digest(uintptr_t start, int64_t length, int64_t offset, int64_t piece, uint64_t *digests);

/* A wait for the GPU takes longer than most reads, so those that a boundary is going to need can be queued,
 * and then made together. A view, or a digest from offset 0, of just that range then needs no wait. What does
 * not fit the batch is read when it is asked for. */
void device_queue_view(uintptr_t start, size_t length);
void device_queue_digest(uintptr_t start, int64_t length);
void device_read_queued(void);

/* False until the program may have enqueued any work, which keeps these questions cheap. It needs no lock. */
extern atomic_bool device_has_had_work;

static inline bool device_is_unused(void) {
    return !atomic_load_explicit(&device_has_had_work, memory_order_relaxed);
}

void device_ask_null_streams(uintptr_t address);

/* Call it before an operation first reads an address. If the GPU can write there, it lets a blocking copy
 * that has returned land, as the libraries do, and learns whether the null stream's other work has finished.
 */
static inline void device_settle(uintptr_t address) {
    if (!device_is_unused())
        device_ask_null_streams(address);
}

/* Whether kernels or copies that the program enqueued may still be running. It needs no lock. */
bool device_work_pending(void);

/* Whether they may be, and can write memory of that kind. */
static inline bool device_work_may_write(enum memory memory) {
    if (device_is_unused() || !device_work_pending())
        return false;
    return memory != MEMORY_HOST || vendor_kernels_write_host_memory();
}

/* Notes that the program has freed an allocation. It needs no lock. */
void device_freed(uintptr_t start);

/* Calls back with what the program has freed since the last time, in order. Returns false if some were
 * lost. They are hints: it may also have freed memory in ways that are not watched. */
bool device_each_freed(void (*visit)(uintptr_t start));

/* Whether a function is part of a GPU runtime. It needs no lock. */
bool device_runtime_owns(const void *code);

#endif
