/* Looks up GPU allocations, and copies their memory on the recorder's own stream while the host waits. */
#include <stdlib.h>
#include <string.h>

#include "../allocation.h"
#include "read.h"

enum { MOST_CACHED = 8, MOST_COPIES = 64, COPY_TIMEOUT_NS = 2000000000 };

/* The lookups and copies of the current step of the recorder. They cannot be kept until the program's next
 * entry or exit, since a nested call may change the memory before that. */
static struct {
    uint64_t step;
    unsigned range_count, host_count, copy_count;
    struct device_range ranges[MOST_CACHED];
    uintptr_t host_pages[MOST_CACHED];
    struct device_slice copies[MOST_COPIES];
    size_t staged;
    struct device_slice mirror; /* a copy too large for the staging buffer */
} cache;

void device_refresh(void) {
    cache.step = recorder.steps;
    cache.range_count = cache.host_count = cache.copy_count = cache.staged = 0;
    if (cache.mirror.bytes)
        free((void *)cache.mirror.bytes);
    cache.mirror = (struct device_slice){0};
    device_forget_digests();
}

static bool describe(enum vendor_id id, uintptr_t address, struct device_range *range) {
    struct vendor *vendor = vendor_running(id);
    if (!vendor)
        return false;
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    bool found = vendor->describe(address, &range->facts);
    vendor_leave(&scope);
    range->vendor = id;
    /* HIP gives no bounds for memory that was pinned after it was allocated. */
    bool has_bounds = found && range->facts.start <= address && address < range->facts.end;
    if (found && !has_bounds)
        vendor_note_unbounded_pinning();
    return has_bounds;
}

static bool is_known_host_memory(uintptr_t address) {
    const struct allocation *known = allocation_known(address);
    return !address || memory_is_plain(address) || (known && known->memory == MEMORY_HOST);
}

const struct device_range *device_look_up(uintptr_t address) {
    if (cache.step != recorder.steps)
        device_refresh();
    if (vendor_search_is_due())
        vendor_search();
    if (!vendor_any_loaded)
        return NULL;
    if (vendor_any_gone() && !is_known_host_memory(address))
        vendor_refuse_if_gone();
    for (unsigned i = 0; i < MIN(cache.range_count, MOST_CACHED); i++)
        if (cache.ranges[i].facts.start <= address && address < cache.ranges[i].facts.end)
            return &cache.ranges[i];
    for (unsigned i = 0; i < MIN(cache.host_count, MOST_CACHED); i++)
        if (cache.host_pages[i] == address / MEMORY_PAGE)
            return NULL;
    struct device_range range;
    for (enum vendor_id id = 0; id < VENDOR_COUNT; id++)
        if (describe(id, address, &range))
            return memcpy(&cache.ranges[cache.range_count++ % MOST_CACHED], &range, sizeof range);
    cache.host_pages[cache.host_count++ % MOST_CACHED] = address / MEMORY_PAGE;
    return NULL;
}

struct gpu *gpu_holding(uintptr_t address) {
    const struct device_range *range = device_look_up(address);
    return range ? gpu_at(range->vendor, range->facts.place) : NULL;
}

/* Takes room in the staging buffer. When that is full it starts again, and forgets the copies there. */
static unsigned char *stage(struct gpu *gpu, size_t length) {
    if (cache.staged + length > GPU_STAGING)
        cache.staged = cache.copy_count = 0;
    cache.staged += length;
    return gpu->pinned->staging + cache.staged - length;
}

bool device_gather(struct device_slice *slices, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += slices[i].end - slices[i].start;
    struct gpu *gpu = gpu_holding(slices[0].start);
    struct vendor_scope scope;
    if (!gpu || !gpu_enter(gpu, &scope))
        return false;
    bool ready = own_stream_is_ready(gpu->vendor, &gpu->copies), enqueued = ready;
    unsigned char *to = stage(gpu, total);
    for (struct device_slice *slice = slices; enqueued && slice < slices + count; slice++) {
        slice->bytes = to;
        enqueued = gpu_copy(gpu, gpu->copies.stream, to, slice->start, slice->end - slice->start);
        to += slice->end - slice->start;
    }
    bool done = ready && own_stream_wait(gpu->vendor, &gpu->copies, total, COPY_TIMEOUT_NS);
    vendor_leave(&scope);
    for (size_t i = 0; enqueued && done && i < MIN(count, MOST_COPIES); i++)
        cache.copies[cache.copy_count++ % MOST_COPIES] = slices[i];
    return enqueued && done;
}

static bool covers(const struct device_slice *copy, uintptr_t start, uintptr_t end) {
    return copy->start <= start && end <= copy->end;
}

static const void *mirror(uintptr_t start, size_t length) {
    free((void *)cache.mirror.bytes);
    unsigned char *bytes = malloc(length);
    cache.mirror = (struct device_slice){start, start, bytes};
    for (size_t at = 0; bytes && at < length; at += DEVICE_VIEW) {
        struct device_slice piece = {start + at, start + MIN(at + DEVICE_VIEW, length), NULL};
        if (!device_gather(&piece, 1))
            return NULL;
        memcpy(bytes + at, piece.bytes, piece.end - piece.start);
        cache.mirror.end = piece.end;
    }
    return bytes;
}

static const void *find_copy(uintptr_t start, uintptr_t end) {
    for (unsigned age = 1; age <= MIN(cache.copy_count, MOST_COPIES); age++) {
        const struct device_slice *copy = &cache.copies[(cache.copy_count - age) % MOST_COPIES];
        if (covers(copy, start, end))
            return copy->bytes + (start - copy->start);
    }
    return covers(&cache.mirror, start, end) ? cache.mirror.bytes + (start - cache.mirror.start) : NULL;
}

/* Rounds a copy out to whole pages of its allocation. They cost no more, and hold the guard bytes that
 * will be asked for next. */
static struct device_slice whole_pages(const struct device_range *range, uintptr_t start, uintptr_t end) {
    return (struct device_slice){MAX(start & -MEMORY_PAGE, range->facts.start),
                                 MAX(MIN((end + MEMORY_PAGE - 1) & -MEMORY_PAGE, range->facts.end), end),
                                 NULL};
}

const void *device_view(uintptr_t start, size_t length) {
    const struct device_range *range = device_look_up(start);
    if (!range)
        return NULL;
    const void *copy = find_copy(start, start + length);
    if (copy)
        return copy;
    if (length > DEVICE_VIEW)
        return mirror(start, length);
    struct device_slice slice = whole_pages(range, start, start + length);
    return device_gather(&slice, 1) ? slice.bytes + (start - slice.start) : NULL;
}

/* The copies of the next batch, all from one GPU. */
static struct {
    struct device_slice slices[MOST_COPIES];
    size_t count, bytes;
    struct device_range range;
} queued;

void device_queue_view(uintptr_t start, size_t length) {
    const struct device_range *range = device_look_up(start);
    bool has_room = queued.count < MOST_COPIES && queued.bytes + length <= DEVICE_VIEW;
    if (!range || !has_room || find_copy(start, start + length))
        return;
    if (queued.count == 0)
        queued.range = *range;
    if (range->vendor != queued.range.vendor || !is_same_place(range->facts.place, queued.range.facts.place))
        return;
    for (size_t i = 0; i < queued.count; i++)
        if (covers(&queued.slices[i], start, start + length))
            return;
    struct device_slice slice = queued.slices[queued.count++] = whole_pages(range, start, start + length);
    queued.bytes += slice.end - slice.start;
}

void device_read_queued(void) {
    if (queued.count > 0)
        device_gather(queued.slices, queued.count);
    queued.count = queued.bytes = 0;
    device_await_digests();
}
