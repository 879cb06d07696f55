/* Digests GPU memory with a kernel on the recorder's own stream, while the host waits. Where a kernel
 * would disturb the job, it declines, and the caller copies the memory instead. */
#include <string.h>

#include "../../digest.h"
#include "read.h"
#include "time_slicing.h"
#include "work.h"

/* START_COST is the cost of any read of GPU memory, in bytes of host memory. KERNEL_SPEEDUP is how much
 * faster a kernel reads than a copy. */
enum { START_COST = 64 << 10, KERNEL_SPEEDUP = 64, KERNEL_TIMEOUT_NS = 50000000 };

/* A launch is slow if it takes more than PROMPT_NS, plus its length at BYTES_PER_NS. A range longer than
 * LONGEST_CONTENDED_COPY gets a kernel even on a contended GPU. */
enum { PROMPT_NS = 80000, BYTES_PER_NS = 500, LONGEST_CONTENDED_COPY = 32 << 20 };
#define SHORTEST_BACKOFF_NS 500000000L
#define LONGEST_BACKOFF_NS 60000000000L

static bool kernel_works; /* whether it did the last time that it was wanted */

/* Runs one launch, which gives a result for each `unit` bytes, and adds each result to the digest of the
 * piece that it lies in. `done` is the launch's offset in the whole range. */
static bool digest_batch(struct gpu *gpu, struct digest_launch launch, int64_t unit, int64_t done,
                         int64_t piece, uint64_t *digests) {
    if (!gpu_launch_digest(gpu, gpu->kernels.stream, launch) ||
        !own_stream_wait(gpu->vendor, &gpu->kernels, launch.length, KERNEL_TIMEOUT_NS))
        return false;
    const uint64_t *result = gpu->pinned->results;
    uint64_t *digest = digests + done / piece;
    for (int64_t at = 0, room = piece - done % piece; at < launch.length; at += unit) {
        *digest += *result++;
        room -= unit;
        if (room <= 0) {
            digest++;
            room = piece;
        }
    }
    return true;
}

static bool digest_on(struct gpu *gpu, uintptr_t start, int64_t length, int64_t offset, int64_t piece,
                      uint64_t *digests) {
    bool by_block = piece == DIGEST_BLOCK;
    int64_t chunk = gpu_chunk_size(length);
    if (piece < length)
        chunk = MAX(MIN(chunk, piece & -piece), DEVICE_CHUNK);
    int64_t unit = by_block ? DIGEST_BLOCK : chunk, batch = unit * GPU_RESULTS;
    memset(digests, 0, (length + piece - 1) / piece * sizeof *digests);
    for (int64_t done = 0; done < length; done += batch) {
        struct digest_launch launch = {start + done,
                                       MIN(length - done, batch),
                                       (offset + done) / DIGEST_BLOCK,
                                       chunk,
                                       by_block ? NULL : gpu->pinned->results,
                                       by_block ? gpu->pinned->results : NULL};
        if (!digest_batch(gpu, launch, unit, done, piece, digests))
            return false;
    }
    return true;
}

/* Backs off from kernels, exponentially, once two of the last eight launches were slow. A slow launch had
 * to wait for the GPU, and so took it from another process or from the program's own work. That changes
 * which of them runs next, and hides transfers that are late. Copies do not. */
static void note_launch(struct gpu *gpu, int64_t length, int64_t began) {
    bool slow = recorder_clock() - began > PROMPT_NS + length / BYTES_PER_NS;
    gpu->slow_launches = gpu->slow_launches << 1 | slow;
    if (!slow)
        gpu->backoff_ns -= gpu->backoff_ns / 64;
    if (!slow || __builtin_popcount(gpu->slow_launches) < 2)
        return;
    gpu->backoff_ns = MIN(MAX(2 * gpu->backoff_ns, SHORTEST_BACKOFF_NS), LONGEST_BACKOFF_NS);
    gpu->contended_until = recorder.now + gpu->backoff_ns;
}

static bool is_contended(const struct gpu *gpu) {
    return recorder_clock() < gpu->contended_until || time_slicing_is_on(gpu);
}

int64_t device_read_cost(int64_t length, enum memory memory) {
    bool by_kernel = length >= DEVICE_KERNEL_FROM && memory == MEMORY_DEVICE && kernel_works;
    return START_COST + (by_kernel ? length / KERNEL_SPEEDUP : length);
}

/* If the kernel may read a range now, this begins a vendor scope and returns the range's GPU. Otherwise it
 * returns NULL. */
static struct gpu *enter_for_kernel(uintptr_t start, int64_t length, struct vendor_scope *scope) {
    /* A kernel would pull managed pages to the GPU. */
    if (length < DEVICE_KERNEL_FROM || device_memory_at(start) != MEMORY_DEVICE)
        return NULL;
    struct gpu *gpu = gpu_holding(start);
    kernel_works = false;
    if (!gpu || (length <= LONGEST_CONTENDED_COPY && is_contended(gpu)) || !gpu_enter(gpu, scope))
        return NULL;
    /* Loading waits for running kernels, so it is put off while the program has any. */
    if (!work_seen_pending())
        gpu_load_module(gpu, MODULE_DIGEST);
    if (gpu->functions[KERNEL_DIGEST] && own_stream_is_ready(gpu->vendor, &gpu->kernels) &&
        gpu_is_mapped(gpu, start, length))
        return gpu;
    vendor_leave(scope);
    return NULL;
}

/* The ranges that were queued in this step of the recorder, all on one GPU. The first `done` have their
 * results. */
static struct {
    struct gpu *gpu;
    int count, done;
    struct queued_range {
        uintptr_t start;
        int64_t length;
    } ranges[GPU_QUEUED_DIGESTS];
} queued;

void device_forget_digests(void) { queued.count = queued.done = 0; }

static int find_queued(uintptr_t start, int64_t length) {
    for (int i = 0; i < queued.count; i++)
        if (queued.ranges[i].start == start && queued.ranges[i].length == length)
            return i;
    return -1;
}

void device_queue_digest(uintptr_t start, int64_t length) {
    struct gpu *holder = gpu_holding(start);
    bool fits_batch = queued.count < GPU_QUEUED_DIGESTS && length <= GPU_QUEUED_CHUNKS * DEVICE_CHUNK &&
                      (queued.count == 0 || holder == queued.gpu);
    if (!fits_batch || find_queued(start, length) >= 0)
        return;
    struct vendor_scope scope;
    struct gpu *gpu = enter_for_kernel(start, length, &scope);
    if (!gpu)
        return;
    struct digest_launch launch = {start, length, 0, DEVICE_CHUNK, gpu->pinned->queued_results[queued.count],
                                   NULL};
    kernel_works = gpu_launch_digest(gpu, gpu->kernels.stream, launch);
    vendor_leave(&scope);
    queued.gpu = gpu;
    if (kernel_works)
        queued.ranges[queued.count++] = (struct queued_range){start, length};
}

void device_await_digests(void) {
    int64_t length = 0, began = recorder_clock();
    for (int i = queued.done; i < queued.count; i++)
        length += queued.ranges[i].length;
    struct gpu *gpu = queued.gpu;
    struct vendor_scope scope;
    if (length > 0 && gpu_enter(gpu, &scope)) {
        kernel_works = own_stream_wait(gpu->vendor, &gpu->kernels, length, KERNEL_TIMEOUT_NS);
        vendor_leave(&scope);
        note_launch(gpu, length, began);
        queued.done = kernel_works ? queued.count : queued.done;
    }
    queued.count = queued.done;
}

static void add_up_chunks(const uint64_t *chunks, int64_t length, int64_t piece, uint64_t *digests) {
    memset(digests, 0, (length + piece - 1) / piece * sizeof *digests);
    for (int64_t at = 0; at < length; at += DEVICE_CHUNK)
        digests[at / piece] += *chunks++;
}

bool device_digest(uintptr_t start, int64_t length, int64_t offset, int64_t piece, uint64_t *digests) {
    if (!device_find(start))
        return false;
    int index = offset == 0 && piece > DIGEST_BLOCK ? find_queued(start, length) : -1;
    if (index >= 0) {
        add_up_chunks(queued.gpu->pinned->queued_results[index], length, piece, digests);
        return true;
    }
    struct vendor_scope scope;
    struct gpu *gpu = enter_for_kernel(start, length, &scope);
    if (!gpu)
        return false;
    int64_t began = recorder_clock();
    kernel_works = digest_on(gpu, start, length, offset, piece, digests);
    if (length <= LONGEST_CONTENDED_COPY && piece > DIGEST_BLOCK)
        note_launch(gpu, length, began);
    vendor_leave(&scope);
    return kernel_works;
}
