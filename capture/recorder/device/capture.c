#include "capture.h"

#include <stdlib.h>

#include "../../digest.h"
#include "../observe.h"
#include "../window_scan.h"
#include "../window_snapshot.h"
#include "gpu.h"
#include "pool.h"

enum {
    ALWAYS_BYTES = 4 << 10,      /* a copy of this many costs less than a kernel */
    MOST_BYTES = POOL_BYTES / 8, /* unless there is no other way, or all bytes are wanted */
    BRIDGED_GAP = 4 << 10,       /* between regions that one copy takes together */
    RECLAIM_TRIES = 2,
};

/* Part of a capture: a range as bytes, as the digests of its chunks, or as those of its blocks. */
struct take {
    enum take_form { TAKE_NOTHING, TAKE_BYTES, TAKE_CHUNKS, TAKE_BLOCKS } form;
    uintptr_t start;
    int64_t length;
    int64_t offset; /* that its digests assume */
    struct loan loan;
};

/* The takes of a range. Only the first is sure to be there. */
enum { WHOLE, HEAD, HEAD_AT_BASE, ALIGNED, ALIGNED_REST, RANGE_TAKES };

struct captured_region {
    int64_t id;
    uintptr_t start;
    int64_t length;
    const struct take *take;
};

struct capture {
    struct gpu *gpu;
    void *event;
    enum { RUNNING, FINISHED, FAILED, RESERVED } state;
    struct capture *next_abandoned;
    struct capture_request request;
    size_t region_count, take_count;
    struct captured_region *regions;
    struct take takes[];
};

/* Released while the GPU could still write to their memory. */
static struct { struct capture *first, *last; } abandoned;

static void destroy(struct capture *capture) {
    struct pool *pool = capture->gpu->pool;
    for (struct take *take = capture->takes; take < capture->takes + capture->take_count; take++)
        if (take->loan.start)
            pool_take_back(pool, &take->loan);
    if (capture->event)
        pool->events[pool->event_count++] = capture->event;
    pool->borrowers--;
    free(capture->regions);
    free(capture);
}

/* It tries a few in turn, so that many on a stream that stands still cost no more. */
static void reclaim(void) {
    for (int unfinished = 0; abandoned.first && unfinished < RECLAIM_TRIES;) {
        struct capture *capture = abandoned.first;
        abandoned.first = capture->next_abandoned;
        unfinished += !capture_finished(capture);
        capture_release(capture);
    }
}

/* The stream is taken to be on the current device, as the libraries do. */
static struct gpu *current_gpu(enum vendor_id id) {
    struct vendor *vendor = vendor_running(id);
    if (!vendor)
        return NULL;
    struct visit visit;
    struct gpu_place place;
    vendor_enter(vendor, &visit);
    bool known = vendor->current_place(&place);
    vendor_leave(&visit);
    return known ? gpu_at(id, place) : NULL;
}

static bool has_pool(struct gpu *gpu) {
    if (gpu->pool)
        return gpu->pool->first.start;
    gpu->pool = recorder_allocate(1, sizeof *gpu->pool);
    struct visit visit;
    void *memory;
    if (!gpu_enter(gpu, &visit))
        return false;
    if (gpu->vendor->allocate_pinned(&memory, POOL_BYTES, VENDOR_PINNED_PORTABLE_MAPPED) == 0)
        pool_start(gpu->pool, memory);
    vendor_leave(&visit);
    return gpu->pool->first.start;
}

static bool prepare(struct gpu *gpu, enum gpu_module module) {
    struct visit visit;
    if (!gpu || !has_pool(gpu))
        return false;
    if (recorder.level != LEVEL_NONE && !gpu->module_tried[module] && gpu_enter(gpu, &visit)) {
        gpu_load_module(gpu, module);
        vendor_leave(&visit);
    }
    return true;
}

void capture_prepare(uintptr_t address) {
    const struct device_range *range = device_find(address);
    prepare(range ? gpu_at(range->vendor, range->facts.place) : NULL, MODULE_DIGEST);
}

struct gpu *capture_prepare_readings(enum vendor_id vendor, struct gpu_place place) {
    struct gpu *gpu = gpu_at(vendor, place);
    return prepare(gpu, MODULE_READING) ? gpu : NULL;
}

static struct capture *begin_on(struct gpu *gpu, size_t takes) {
    if (!gpu || !has_pool(gpu))
        return NULL;
    reclaim();
    if (gpu->pool->borrowers == POOL_EVENTS)
        return NULL;
    struct capture *capture = recorder_allocate(1, sizeof *capture + takes * sizeof(struct take));
    capture->gpu = gpu;
    capture->take_count = takes;
    gpu->pool->borrowers++;
    return capture;
}

static struct capture *begin(const struct stream *stream, size_t takes) {
    return stream_is_building_graph(stream) ? NULL : begin_on(current_gpu(stream->vendor), takes);
}

static int64_t digest_count(const struct take *take) {
    int64_t unit = take->form == TAKE_BLOCKS ? DIGEST_BLOCK : gpu_chunk_size(take->length);
    return (take->length + unit - 1) / unit;
}

static bool enqueue(struct gpu *gpu, void *stream, struct take *take) {
    if (!pool_lend(gpu->pool, &take->loan, take->form == TAKE_BYTES ? take->length : 8 * digest_count(take)))
        return false;
    if (take->form == TAKE_BYTES)
        return gpu_copy(gpu, stream, take->loan.start, take->start, take->length);
    struct digest_launch launch = {.start = take->start,
                                   .length = take->length,
                                   .first_block = take->offset / DIGEST_BLOCK,
                                   .chunk = gpu_chunk_size(take->length)};
    *(take->form == TAKE_BLOCKS ? &launch.block_digests : &launch.chunk_digests) =
        (uint64_t *)take->loan.start;
    return gpu_is_mapped(gpu, take->start, take->length) && gpu_launch_digest(gpu, stream, launch);
}

/* It needs a visit. */
static bool borrow_event(struct capture *capture) {
    struct pool *pool = capture->gpu->pool;
    if (pool->event_count == 0)
        return capture->gpu->vendor->create_event(&capture->event, VENDOR_EVENT_UNTIMED) == 0;
    capture->event = pool->events[--pool->event_count];
    return true;
}

/* Puts the takes on the stream, and an event behind them. Those that fail are left out. */
static struct capture *submit(struct capture *capture, const struct stream *stream) {
    struct gpu *gpu = capture->gpu;
    struct visit visit;
    bool submitted = gpu_enter(gpu, &visit);
    if (submitted) {
        submitted = borrow_event(capture);
        for (struct take *take = capture->takes; submitted && take < capture->takes + capture->take_count;
             take++)
            if (take->form != TAKE_NOTHING && !enqueue(gpu, stream->handle, take))
                take->form = TAKE_NOTHING;
        submitted = submitted && gpu->vendor->record_event(capture->event, stream->handle) == 0;
        vendor_leave(&visit);
    }
    if (submitted)
        return capture;
    destroy(capture);
    return NULL;
}

/* How a range can be taken without making the host wait, which a copy out of pinned memory would. */
static enum take_form form_for(const struct gpu *gpu, uintptr_t start, int64_t length,
                               enum budget_kind budget, enum take_form digests) {
    const struct device_range *range = device_find(start);
    if (!range || length <= 0)
        return TAKE_NOTHING;
    const struct pointer_facts *facts = &range->facts;
    bool by_kernel = gpu->functions[KERNEL_DIGEST] && facts->same_on_device &&
                     (facts->memory != MEMORY_DEVICE || gpu_is_at(gpu, facts->place));
    if (facts->memory == MEMORY_PINNED)
        return by_kernel ? digests : TAKE_NOTHING;
    bool worth_bytes =
        length <= ALWAYS_BYTES ||
        (evidence_can_keep(budget, length) && length <= (recorder.level == LEVEL_FULL ? 4 : 1) * MOST_BYTES);
    return worth_bytes || !by_kernel ? TAKE_BYTES : digests;
}

struct capture *capture_range(const struct stream *stream, struct capture_request request) {
    struct capture *capture = recorder.level == LEVEL_NONE ? NULL : begin(stream, RANGE_TAKES);
    if (!capture)
        return NULL;
    capture->request = request;
    struct take *takes = capture->takes;
    uintptr_t start = request.start;
    takes[WHOLE] = (struct take){form_for(capture->gpu, start, request.length, request.budget, TAKE_CHUNKS),
                                 start,
                                 request.length,
                                 0,
                                 {0}};
    const struct allocation *allocation = allocation_known(start);
    int64_t head = MIN(request.length, HEAD_SIZE), bounds[3];
    bool wants_heads = !request.one_of_several && device_holds(start);
    if (wants_heads && takes[WHOLE].form == TAKE_CHUNKS)
        takes[HEAD] = (struct take){TAKE_BYTES, start, head, 0, {0}};
    if (wants_heads && allocation && allocation->start != start)
        takes[HEAD_AT_BASE] = (struct take){TAKE_BYTES, allocation->start, head, 0, {0}};
    observe_aligned_bounds(request.length, request.target_offset, bounds);
    for (int i = 0; i < 2 && takes[WHOLE].form == TAKE_CHUNKS && request.target_offset >= 0; i++)
        if (bounds[i + 1] > bounds[i])
            takes[ALIGNED + i] = (struct take){TAKE_CHUNKS,
                                               start + bounds[i],
                                               bounds[i + 1] - bounds[i],
                                               request.target_offset + bounds[i],
                                               {0}};
    if (!submit(capture, stream))
        return NULL;
    if (takes[WHOLE].form != TAKE_NOTHING)
        return capture;
    capture_release(capture);
    return NULL;
}

/* Adds a region to a window snapshot. Small neighbours in one heap share a copy. */
static void add_region(struct capture *capture, const struct allocation *region) {
    int64_t size = region->in_use ?: (int64_t)(region->end - region->start);
    enum take_form form = form_for(capture->gpu, region->start, size, BUDGET_RMA, TAKE_BLOCKS);
    if (form == TAKE_NOTHING || !window_snapshot_afford_later(region, form == TAKE_BYTES ? size : size / 32))
        return;
    struct take *last = capture->take_count > 0 ? &capture->takes[capture->take_count - 1] : NULL;
    if (last && form == TAKE_BYTES && last->form == TAKE_BYTES &&
        region->start <= last->start + last->length + BRIDGED_GAP &&
        region->start + size - last->start <= MOST_BYTES &&
        device_find(region->start)->facts.start <= last->start)
        last->length = MAX(last->length, (int64_t)(region->start + size - last->start));
    else
        *(last = &capture->takes[capture->take_count++]) = (struct take){form, region->start, size, 0, {0}};
    capture->regions[capture->region_count++] =
        (struct captured_region){region->id, region->start, size, last};
}

struct capture *capture_windows(const struct stream *stream, int64_t window) {
    struct capture *capture = recorder.level == LEVEL_NONE ? NULL : begin(stream, allocations_rma.count);
    if (!capture)
        return NULL;
    capture->take_count = 0;
    capture->regions = recorder_allocate(allocations_rma.count, sizeof *capture->regions);
    for (size_t i = 0; i < allocations_rma.count; i++) {
        const struct allocation *region = allocations_rma.items[i];
        if ((window == EVERY_WINDOW || window == region->window) && region->memory != MEMORY_HOST)
            add_region(capture, region);
    }
    return submit(capture, stream);
}

struct capture *capture_marker(const struct stream *stream) {
    struct capture *capture = begin(stream, 0);
    return capture ? submit(capture, stream) : NULL;
}

struct capture *capture_reserve(struct gpu *gpu, int64_t size) {
    struct capture *capture = begin_on(gpu, 1);
    struct visit visit;
    if (!capture)
        return NULL;
    capture->state = RESERVED;
    bool reserved = pool_lend(gpu->pool, &capture->takes->loan, size) && gpu_enter(gpu, &visit);
    if (reserved) {
        reserved = borrow_event(capture);
        vendor_leave(&visit);
    }
    if (reserved)
        return capture;
    destroy(capture);
    return NULL;
}

bool capture_pool_is_roomy(const struct gpu *gpu, int64_t size) {
    return gpu->pool->lent + size <= POOL_BYTES / 2;
}

unsigned char *capture_record(const struct capture *capture) { return capture->takes->loan.start; }

void capture_submit(struct capture *capture, const struct stream *stream) {
    capture->state =
        capture->gpu->vendor->record_event(capture->event, stream->handle) == 0 ? RUNNING : FAILED;
}

bool capture_finished(struct capture *capture) {
    struct visit visit;
    if (capture->state != RUNNING)
        return true;
    int status = -1;
    if (gpu_enter(capture->gpu, &visit)) {
        status = capture->gpu->vendor->query_event(capture->event);
        vendor_leave(&visit);
    }
    capture->state = status == 0 ? FINISHED : status == VENDOR_NOT_READY ? RUNNING : FAILED;
    return capture->state != RUNNING;
}

bool capture_succeeded(const struct capture *capture) {
    return capture->state == FINISHED && !gpu_is_lost(capture->gpu);
}

/* The digest of part of a take. Among chunks, it must begin and end where they do. */
static uint64_t digest_of(const struct take *take, int64_t at, int64_t length) {
    if (take->form == TAKE_BYTES)
        return digest_bytes(take->loan.start + at, length, take->offset + at);
    uint64_t digest = 0;
    for (int64_t chunk = gpu_chunk_size(take->length), i = at / chunk; i * chunk < at + length; i++)
        digest += ((const uint64_t *)take->loan.start)[i];
    return digest;
}

uint64_t capture_digest(const struct capture *capture) {
    return capture_succeeded(capture) ? digest_of(&capture->takes[WHOLE], 0, capture->request.length) : 0;
}

const void *capture_bytes(const struct capture *capture) {
    const struct take *whole = &capture->takes[WHOLE];
    return capture_succeeded(capture) && whole->form == TAKE_BYTES ? whole->loan.start : NULL;
}

static void write_part(const struct buffer *buffer, const struct take *take, enum part part, int64_t offset,
                       int64_t length, unsigned marks) {
    if (take->form == TAKE_NOTHING)
        return;
    evidence_write(&(struct journal_snapshot){
        .owner = buffer->owner,
        .side = buffer->side,
        .part = part,
        .marks = marks,
        .offset = offset,
        .length = length,
        .digest = digest_of(take, 0, length),
        .data = take->form == TAKE_BYTES ? evidence_keep_copy(take->loan.start, length, BUDGET_CONTEXT)
                                         : NO_DATA});
}

static void write_range(const struct capture *capture, int64_t owner, unsigned marks) {
    const struct capture_request *request = &capture->request;
    const struct take *takes = capture->takes, *whole = &takes[WHOLE];
    bool has_bytes = whole->form == TAKE_BYTES;
    struct buffer copy = {.owner = owner,
                          .side = request->side,
                          .segment_count = 1,
                          .first = observe_flat_bytes((uintptr_t)whole->loan.start, request->length),
                          .size = request->length,
                          .target_offset = has_bytes ? request->target_offset : -1};
    struct observation taken = {.length = request->length, .block_size = observe_block_size(request->length)};
    for (int64_t at = 0; at < taken.length; at += taken.block_size)
        taken.digest += taken.blocks[at / taken.block_size] =
            digest_of(whole, at, MIN(taken.length - at, taken.block_size));
    enum budget_kind budget = has_bytes ? request->budget : BUDGET_NONE;
    if (request->one_of_several) {
        observe_write_segment(&copy, request->segment, copy.first, &taken, marks, budget);
        return;
    }
    observe_write(&copy, &taken, marks, budget);

    unsigned moment = request->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL;
    if (!(marks & moment))
        return;
    for (const struct take *aligned = &takes[ALIGNED]; aligned <= &takes[ALIGNED_REST]; aligned++)
        write_part(&copy, aligned, PART_ALIGNED, aligned->offset, aligned->length, marks);
    if (request->length > HEAD_SIZE)
        write_part(&copy, has_bytes ? whole : &takes[HEAD], PART_HEAD, 0, HEAD_SIZE, moment);
    const struct take *base = &takes[HEAD_AT_BASE];
    write_part(&copy, base, PART_HEAD_AT_BASE, base->start - request->start, base->length, moment);
}

static void write_windows(const struct capture *capture, unsigned marks) {
    for (const struct captured_region *captured = capture->regions;
         captured < capture->regions + capture->region_count; captured++) {
        struct allocation *region = allocation_rma_at(captured->start, captured->id);
        const struct take *take = captured->take;
        if (region && take->form == TAKE_BYTES)
            window_scan_copy(region, captured->length, take->loan.start + (captured->start - take->start),
                             NULL, marks);
        if (region && take->form == TAKE_BLOCKS)
            window_scan_copy(region, captured->length, NULL, (const uint64_t *)take->loan.start, marks);
    }
}

void capture_write(struct capture *capture, int64_t owner, unsigned marks) {
    if (!capture_succeeded(capture))
        return;
    if (capture->regions)
        write_windows(capture, marks);
    else if (capture->take_count > 0)
        write_range(capture, owner, marks);
}

void capture_release(struct capture *capture) {
    if (capture && capture_finished(capture)) {
        destroy(capture);
    } else if (capture) {
        capture->next_abandoned = NULL;
        *(abandoned.first ? &abandoned.last->next_abandoned : &abandoned.first) = capture;
        abandoned.last = capture;
    }
}
