/* Copies GPU memory while the host waits. */
#include <stdlib.h>
#include <string.h>

#include "read.h"

enum { REMEMBERED = 8, MOST_COPIES = 64, COPY_TIMEOUT_NS = 2000000000 };

/* What was learned in the current step of the recorder. A boundary would last too long, since a nested call
 * passes none. */
static struct {
    uint64_t step;
    unsigned range_count, host_count, copy_count;
    struct device_range ranges[REMEMBERED];
    uintptr_t host_pages[REMEMBERED];
    struct device_slice copies[MOST_COPIES];
    size_t staged;
    struct device_slice mirror; /* a copy that is too large to stay where it arrived */
} known;

void device_refresh(void) {
    known.step = recorder.steps;
    known.range_count = known.host_count = known.copy_count = known.staged = 0;
    if (known.mirror.bytes)
        free((void *)known.mirror.bytes);
    known.mirror = (struct device_slice){0};
    device_forget_digests();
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
    if (known.step != recorder.steps)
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

struct gpu *gpu_holding(uintptr_t address) {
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
    for (size_t i = 0; enqueued && done && i < MIN(count, MOST_COPIES); i++)
        known.copies[known.copy_count++ % MOST_COPIES] = slices[i];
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

static const void *find_copy(uintptr_t start, uintptr_t end) {
    for (unsigned age = 1; age <= MIN(known.copy_count, MOST_COPIES); age++) {
        const struct device_slice *copy = &known.copies[(known.copy_count - age) % MOST_COPIES];
        if (covers(copy, start, end))
            return copy->bytes + (start - copy->start);
    }
    return covers(&known.mirror, start, end) ? known.mirror.bytes + (start - known.mirror.start) : NULL;
}

/* Whole pages cost no more, and hold the guard bytes that will be asked for next. */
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

/* The copies of the next batch, all from one place. */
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
