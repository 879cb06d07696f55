/* Reads GPU memory while the host waits. */
#include <stdlib.h>
#include <string.h>

#include "../../digest.h"
#include "gpu.h"
#include "work.h"

enum {
    REMEMBERED = 8,
    START_COST = 64 << 10,
    KERNEL_SPEEDUP = 64,
    COPY_TIMEOUT_NS = 2000000000,
    KERNEL_TIMEOUT_NS = 50000000,
};

enum { PROMPT_NS = 80000, BYTES_PER_NS = 500, LONGEST_CONTENDED_COPY = 32 << 20 };
#define SHORTEST_BACKOFF_NS 500000000L
#define LONGEST_BACKOFF_NS 60000000000L

/* What was learned at the current boundary. */
static struct {
    uint64_t boundary;
    bool kernel_works;
    unsigned range_count, host_count, copy_count;
    struct device_range ranges[REMEMBERED];
    uintptr_t host_pages[REMEMBERED];
    struct device_slice copies[REMEMBERED];
    size_t staged;
    struct device_slice mirror; /* a copy that is too large to stay where it arrived */
} known;

void device_refresh(void) {
    known.boundary = recorder.boundary;
    known.range_count = known.host_count = known.copy_count = known.staged = 0;
    if (known.mirror.bytes)
        free((void *)known.mirror.bytes);
    known.mirror = (struct device_slice){0};
}

static bool describe(enum vendor_id id, uintptr_t address, struct device_range *range) {
    struct vendor *vendor = vendor_running(id);
    if (!vendor)
        return false;
    struct visit visit;
    vendor_enter(vendor, &visit);
    bool found = vendor->describe(address, &range->facts);
    vendor_leave(&visit);
    range->vendor = id;
    /* HIP gives no bounds for memory that was pinned after it was allocated. */
    bool has_bounds = found && range->facts.start <= address && address < range->facts.end;
    if (found && !has_bounds)
        vendor_note_unbounded_pinning();
    return has_bounds;
}

const struct device_range *device_look_up(uintptr_t address) {
    if (known.boundary != recorder.boundary)
        device_refresh();
    if (vendor_search_is_due())
        vendor_search();
    if (!vendor_any_loaded)
        return NULL;
    for (unsigned i = 0; i < MIN(known.range_count, REMEMBERED); i++)
        if (known.ranges[i].facts.start <= address && address < known.ranges[i].facts.end)
            return &known.ranges[i];
    for (unsigned i = 0; i < MIN(known.host_count, REMEMBERED); i++)
        if (known.host_pages[i] == address / MEMORY_PAGE)
            return NULL;
    struct device_range range;
    for (enum vendor_id id = 0; id < VENDOR_COUNT; id++)
        if (describe(id, address, &range))
            return memcpy(&known.ranges[known.range_count++ % REMEMBERED], &range, sizeof range);
    known.host_pages[known.host_count++ % REMEMBERED] = address / MEMORY_PAGE;
    return NULL;
}

static struct gpu *gpu_holding(uintptr_t address) {
    const struct device_range *range = device_look_up(address);
    return range ? gpu_at(range->vendor, range->facts.place) : NULL;
}

static unsigned char *stage(struct gpu *gpu, size_t length) {
    if (known.staged + length > GPU_STAGING)
        known.staged = known.copy_count = 0;
    known.staged += length;
    return gpu->pinned->staging + known.staged - length;
}

bool device_gather(struct device_slice *slices, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += slices[i].end - slices[i].start;
    struct gpu *gpu = gpu_holding(slices[0].start);
    struct visit visit;
    if (!gpu || !gpu_enter(gpu, &visit))
        return false;
    bool ready = own_stream_is_ready(gpu->vendor, &gpu->copies), enqueued = ready;
    unsigned char *to = stage(gpu, total);
    for (struct device_slice *slice = slices; enqueued && slice < slices + count; slice++) {
        slice->bytes = to;
        enqueued = gpu_copy(gpu, gpu->copies.stream, to, slice->start, slice->end - slice->start);
        to += slice->end - slice->start;
    }
    bool done = ready && own_stream_wait(gpu->vendor, &gpu->copies, total, COPY_TIMEOUT_NS);
    vendor_leave(&visit);
    for (size_t i = 0; enqueued && done && i < MIN(count, REMEMBERED); i++)
        known.copies[known.copy_count++ % REMEMBERED] = slices[i];
    return enqueued && done;
}

static bool covers(const struct device_slice *copy, uintptr_t start, uintptr_t end) {
    return copy->start <= start && end <= copy->end;
}

static const void *mirror(uintptr_t start, size_t length) {
    free((void *)known.mirror.bytes);
    unsigned char *bytes = malloc(length);
    known.mirror = (struct device_slice){start, start, bytes};
    for (size_t at = 0; bytes && at < length; at += DEVICE_VIEW) {
        struct device_slice piece = {start + at, start + MIN(at + DEVICE_VIEW, length), NULL};
        if (!device_gather(&piece, 1))
            return NULL;
        memcpy(bytes + at, piece.bytes, piece.end - piece.start);
        known.mirror.end = piece.end;
    }
    return bytes;
}

const void *device_view(uintptr_t start, size_t length) {
    const struct device_range *range = device_look_up(start);
    if (!range)
        return NULL;
    uintptr_t end = start + length;
    for (unsigned age = 1; age <= MIN(known.copy_count, REMEMBERED); age++) {
        const struct device_slice *copy = &known.copies[(known.copy_count - age) % REMEMBERED];
        if (covers(copy, start, end))
            return copy->bytes + (start - copy->start);
    }
    if (covers(&known.mirror, start, end))
        return known.mirror.bytes + (start - known.mirror.start);
    if (length > DEVICE_VIEW)
        return mirror(start, length);
    /* Whole pages cost no more, and hold the guard bytes that will be asked for next. */
    struct device_slice slice = {MAX(start & -MEMORY_PAGE, range->facts.start),
                                 MAX(MIN((end + MEMORY_PAGE - 1) & -MEMORY_PAGE, range->facts.end), end),
                                 NULL};
    return device_gather(&slice, 1) ? slice.bytes + (start - slice.start) : NULL;
}

/* Runs one launch, and adds its results to the pieces that they lie in. */
static bool digest_batch(struct gpu *gpu, struct digest_launch launch, int64_t unit, int64_t done,
                         int64_t piece, uint64_t *digests) {
    if (!gpu_launch_digest(gpu, gpu->kernels.stream, launch) ||
        !own_stream_wait(gpu->vendor, &gpu->kernels, launch.length, KERNEL_TIMEOUT_NS))
        return false;
    const uint64_t *result = gpu->pinned->results;
    uint64_t *digest = digests + done / piece;
    for (int64_t at = 0, room = piece - done % piece; at < launch.length; at += unit) {
        *digest += *result++;
        if ((room -= unit) <= 0) {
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

/* A kernel that has to wait for the GPU takes it from another process or from the program's own work.
 * That changes which of them runs next, and hides transfers that are late. Copies do not. */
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

int64_t device_read_cost(int64_t length, enum memory memory) {
    bool by_kernel = length >= DEVICE_KERNEL_FROM && memory == MEMORY_DEVICE && known.kernel_works;
    return START_COST + (by_kernel ? length / KERNEL_SPEEDUP : length);
}

bool device_digest(uintptr_t start, int64_t length, int64_t offset, int64_t piece, uint64_t *digests) {
    /* A kernel would pull managed pages to the GPU. */
    if (length < DEVICE_KERNEL_FROM || device_memory_at(start) != MEMORY_DEVICE)
        return false;
    struct gpu *gpu = gpu_holding(start);
    struct visit visit;
    known.kernel_works = false;
    if (!gpu || (length <= LONGEST_CONTENDED_COPY && recorder_clock() < gpu->contended_until) ||
        !gpu_enter(gpu, &visit))
        return false;
    if (!work_seen_pending())
        gpu_load_module(gpu, MODULE_DIGEST);
    if (gpu->functions[KERNEL_DIGEST] && own_stream_is_ready(gpu->vendor, &gpu->kernels) &&
        gpu_is_mapped(gpu, start, length)) {
        int64_t began = recorder_clock();
        known.kernel_works = digest_on(gpu, start, length, offset, piece, digests);
        if (length <= LONGEST_CONTENDED_COPY && piece > DIGEST_BLOCK)
            note_launch(gpu, length, began);
    }
    vendor_leave(&visit);
    return known.kernel_works;
}
