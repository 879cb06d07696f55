#include "readback.h"

#include <stdlib.h>

#include "../../digest.h"
#include "../observe.h"
#include "../window_scan.h"
#include "../window_snapshot.h"
#include "gpu.h"
#include "pool.h"

enum {
    ALWAYS_BYTES = 4 << 10,      /* a copy this short costs less than a kernel */
    MOST_BYTES = POOL_BYTES / 8, /* the longest copy, where a digest would do */
    BRIDGED_GAP = 4 << 10,       /* the widest gap between regions that share a copy */
    RECLAIM_TRIES = 2,
};

/* One read of a readback: a range as bytes, as the digests of its chunks, or as those of its blocks. */
struct read {
    enum read_form { READ_NOTHING, READ_BYTES, READ_CHUNKS, READ_BLOCKS } form;
    uintptr_t start;
    int64_t length;
    int64_t offset; /* the offset in a payload or window that its digests assume */
    struct pool_block pool_block;
};

/* The reads of a range, of which only the first is always made. HEAD is the range's first bytes,
 * and HEAD_AT_BASE those of its allocation; they help to explain a lost offset. The last two are the parts
 * of observe_aligned_bounds, which can be compared with the blocks of the target's window. */
enum { WHOLE, HEAD, HEAD_AT_BASE, ALIGNED, ALIGNED_REST, RANGE_READS };

struct readback_region {
    int64_t id;
    uintptr_t start;
    int64_t length;
    const struct read *read;
};

struct readback {
    struct gpu *gpu;
    void *event;
    enum { RUNNING, FINISHED, FAILED, RESERVED } state;
    struct readback *next_abandoned;
    struct readback_request request;
    size_t region_count, read_count;
    struct readback_region *regions;
    struct read reads[];
};

/* Readbacks that were released while the GPU could still write to their memory. */
static struct { struct readback *first, *last; } abandoned;

static void destroy(struct readback *readback) {
    struct pool *pool = readback->gpu->pool;
    for (struct read *read = readback->reads; read < readback->reads + readback->read_count; read++)
        if (read->pool_block.start)
            pool_free(pool, &read->pool_block);
    if (readback->event)
        pool->events[pool->event_count++] = readback->event;
    pool->readbacks--;
    free(readback->regions);
    free(readback);
}

/* Frees the abandoned readbacks that have finished. It stops after a few that have not, and moves those to
 * the back, so that a long list on a stalled stream stays cheap. */
static void reclaim(void) {
    for (int unfinished = 0; abandoned.first && unfinished < RECLAIM_TRIES;) {
        struct readback *readback = abandoned.first;
        abandoned.first = readback->next_abandoned;
        unfinished += !readback_finished(readback);
        readback_release(readback);
    }
}

/* A stream is taken to be on the current device, as the libraries take it to be. */
static struct gpu *current_gpu(enum vendor_id id) {
    struct vendor *vendor = vendor_running(id);
    if (!vendor)
        return NULL;
    struct vendor_scope scope;
    struct gpu_place place;
    vendor_enter(vendor, &scope);
    bool known = vendor->current_place(&place);
    vendor_leave(&scope);
    return known ? gpu_at(id, place) : NULL;
}

static bool has_pool(struct gpu *gpu) {
    if (gpu->pool)
        return gpu->pool->first.start;
    gpu->pool = recorder_allocate(1, sizeof *gpu->pool);
    struct vendor_scope scope;
    void *memory;
    if (!gpu_enter(gpu, &scope))
        return false;
    if (gpu->vendor->allocate_pinned(&memory, POOL_BYTES, VENDOR_PINNED_PORTABLE_MAPPED) == 0)
        pool_start(gpu->pool, memory);
    vendor_leave(&scope);
    return gpu->pool->first.start;
}

static bool prepare(struct gpu *gpu, enum gpu_module module) {
    struct vendor_scope scope;
    if (!gpu || !has_pool(gpu))
        return false;
    if (recorder.level != LEVEL_NONE && !gpu->module_tried[module] && gpu_enter(gpu, &scope)) {
        gpu_load_module(gpu, module);
        vendor_leave(&scope);
    }
    return true;
}

void readback_prepare(uintptr_t address) {
    const struct device_range *range = device_find(address);
    prepare(range ? gpu_at(range->vendor, range->facts.place) : NULL, MODULE_DIGEST);
}

struct gpu *readback_prepare_readings(enum vendor_id vendor, struct gpu_place place) {
    struct gpu *gpu = gpu_at(vendor, place);
    return prepare(gpu, MODULE_READING) ? gpu : NULL;
}

static struct readback *begin_on(struct gpu *gpu, size_t reads) {
    if (!gpu || !has_pool(gpu))
        return NULL;
    reclaim();
    if (gpu->pool->readbacks == POOL_EVENTS)
        return NULL;
    struct readback *readback = recorder_allocate(1, sizeof *readback + reads * sizeof(struct read));
    readback->gpu = gpu;
    readback->read_count = reads;
    gpu->pool->readbacks++;
    return readback;
}

static struct readback *begin(const struct stream *stream, size_t reads) {
    return stream_is_building_graph(stream) ? NULL : begin_on(current_gpu(stream->vendor), reads);
}

static int64_t digest_count(const struct read *read) {
    int64_t unit = read->form == READ_BLOCKS ? DIGEST_BLOCK : gpu_chunk_size(read->length);
    return (read->length + unit - 1) / unit;
}

static bool enqueue(struct gpu *gpu, void *stream, struct read *read) {
    if (!pool_allocate(gpu->pool, &read->pool_block,
                       read->form == READ_BYTES ? read->length : 8 * digest_count(read)))
        return false;
    if (read->form == READ_BYTES)
        return gpu_copy(gpu, stream, read->pool_block.start, read->start, read->length);
    struct digest_launch launch = {.start = read->start,
                                   .length = read->length,
                                   .first_block = read->offset / DIGEST_BLOCK,
                                   .chunk = gpu_chunk_size(read->length)};
    *(read->form == READ_BLOCKS ? &launch.block_digests : &launch.chunk_digests) =
        (uint64_t *)read->pool_block.start;
    return gpu_is_mapped(gpu, read->start, read->length) && gpu_launch_digest(gpu, stream, launch);
}

/* Takes a spare event, or creates one. Call it in a vendor scope. */
static bool borrow_event(struct readback *readback) {
    struct pool *pool = readback->gpu->pool;
    if (pool->event_count == 0)
        return readback->gpu->vendor->create_event(&readback->event, VENDOR_EVENT_UNTIMED) == 0;
    readback->event = pool->events[--pool->event_count];
    return true;
}

/* Enqueues the readback's reads, leaving out those that fail, and then an event. If the event cannot be
 * enqueued, it destroys the readback and returns NULL. */
static struct readback *submit(struct readback *readback, const struct stream *stream) {
    struct gpu *gpu = readback->gpu;
    struct vendor_scope scope;
    bool submitted = gpu_enter(gpu, &scope);
    if (submitted) {
        submitted = borrow_event(readback);
        for (struct read *read = readback->reads; submitted && read < readback->reads + readback->read_count;
             read++)
            if (read->form != READ_NOTHING && !enqueue(gpu, stream->handle, read))
                read->form = READ_NOTHING;
        submitted = submitted && gpu->vendor->record_event(readback->event, stream->handle) == 0;
        vendor_leave(&scope);
    }
    if (submitted)
        return readback;
    destroy(readback);
    return NULL;
}

/* Chooses between a copy and the digests. Pinned memory is never copied, since that would make the host
 * wait. */
static enum read_form form_for(const struct gpu *gpu, uintptr_t start, int64_t length,
                               enum budget_kind budget, enum read_form digests) {
    const struct device_range *range = device_find(start);
    if (!range || length <= 0)
        return READ_NOTHING;
    const struct pointer_facts *facts = &range->facts;
    bool by_kernel = gpu->functions[KERNEL_DIGEST] && facts->same_on_device &&
                     (facts->memory != MEMORY_DEVICE || gpu_is_at(gpu, facts->place));
    if (facts->memory == MEMORY_PINNED)
        return by_kernel ? digests : READ_NOTHING;
    bool worth_bytes =
        length <= ALWAYS_BYTES ||
        (evidence_can_keep(budget, length) && length <= (recorder.level == LEVEL_FULL ? 4 : 1) * MOST_BYTES);
    return worth_bytes || !by_kernel ? READ_BYTES : digests;
}

struct readback *readback_range(const struct stream *stream, struct readback_request request) {
    struct readback *readback = recorder.level == LEVEL_NONE ? NULL : begin(stream, RANGE_READS);
    if (!readback)
        return NULL;
    readback->request = request;
    struct read *reads = readback->reads;
    uintptr_t start = request.start;
    reads[WHOLE] = (struct read){form_for(readback->gpu, start, request.length, request.budget, READ_CHUNKS),
                                 start,
                                 request.length,
                                 0,
                                 {0}};
    const struct allocation *allocation = allocation_known(start);
    int64_t head = MIN(request.length, HEAD_SIZE), bounds[3];
    bool wants_heads = !request.one_of_several && device_holds(start);
    if (wants_heads && reads[WHOLE].form == READ_CHUNKS)
        reads[HEAD] = (struct read){READ_BYTES, start, head, 0, {0}};
    if (wants_heads && allocation && allocation->start != start)
        reads[HEAD_AT_BASE] = (struct read){READ_BYTES, allocation->start, head, 0, {0}};
    observe_aligned_bounds(request.length, request.target_offset, bounds);
    for (int i = 0; i < 2 && reads[WHOLE].form == READ_CHUNKS && request.target_offset >= 0; i++)
        if (bounds[i + 1] > bounds[i])
            reads[ALIGNED + i] = (struct read){READ_CHUNKS,
                                               start + bounds[i],
                                               bounds[i + 1] - bounds[i],
                                               request.target_offset + bounds[i],
                                               {0}};
    if (!submit(readback, stream))
        return NULL;
    if (reads[WHOLE].form != READ_NOTHING)
        return readback;
    readback_release(readback);
    return NULL;
}

/* Adds a region to a readback of windows. Small neighbours in one allocation share a copy. */
static void add_region(struct readback *readback, const struct allocation *region) {
    int64_t size = region->in_use ?: (int64_t)(region->end - region->start);
    enum read_form form = form_for(readback->gpu, region->start, size, BUDGET_RMA, READ_BLOCKS);
    if (form == READ_NOTHING || !window_snapshot_afford_later(region, form == READ_BYTES ? size : size / 32))
        return;
    struct read *last = readback->read_count > 0 ? &readback->reads[readback->read_count - 1] : NULL;
    if (last && form == READ_BYTES && last->form == READ_BYTES &&
        region->start <= last->start + last->length + BRIDGED_GAP &&
        region->start + size - last->start <= MOST_BYTES &&
        device_find(region->start)->facts.start <= last->start)
        last->length = MAX(last->length, (int64_t)(region->start + size - last->start));
    else
        *(last = &readback->reads[readback->read_count++]) = (struct read){form, region->start, size, 0, {0}};
    readback->regions[readback->region_count++] =
        (struct readback_region){region->id, region->start, size, last};
}

struct readback *readback_windows(const struct stream *stream, int64_t window) {
    struct readback *readback = recorder.level == LEVEL_NONE ? NULL : begin(stream, allocations_rma.count);
    if (!readback)
        return NULL;
    readback->read_count = 0;
    readback->regions = recorder_allocate(allocations_rma.count, sizeof *readback->regions);
    for (size_t i = 0; i < allocations_rma.count; i++) {
        const struct allocation *region = allocations_rma.items[i];
        if ((window == EVERY_WINDOW || window == region->window) && region->memory != MEMORY_HOST)
            add_region(readback, region);
    }
    return submit(readback, stream);
}

struct readback *readback_marker(const struct stream *stream) {
    struct readback *readback = begin(stream, 0);
    return readback ? submit(readback, stream) : NULL;
}

struct readback *readback_reserve(struct gpu *gpu, int64_t size) {
    struct readback *readback = begin_on(gpu, 1);
    struct vendor_scope scope;
    if (!readback)
        return NULL;
    readback->state = RESERVED;
    bool reserved = pool_allocate(gpu->pool, &readback->reads->pool_block, size) && gpu_enter(gpu, &scope);
    if (reserved) {
        reserved = borrow_event(readback);
        vendor_leave(&scope);
    }
    if (reserved)
        return readback;
    destroy(readback);
    return NULL;
}

bool readback_pool_is_roomy(const struct gpu *gpu, int64_t size) {
    return gpu->pool->allocated + size <= POOL_BYTES / 2;
}

unsigned char *readback_record(const struct readback *readback) { return readback->reads->pool_block.start; }

void readback_submit(struct readback *readback, const struct stream *stream) {
    readback->state =
        readback->gpu->vendor->record_event(readback->event, stream->handle) == 0 ? RUNNING : FAILED;
}

bool readback_finished(struct readback *readback) {
    struct vendor_scope scope;
    if (readback->state != RUNNING)
        return true;
    int status = -1;
    if (gpu_enter(readback->gpu, &scope)) {
        status = readback->gpu->vendor->query_event(readback->event);
        vendor_leave(&scope);
    }
    readback->state = status == 0 ? FINISHED : status == VENDOR_NOT_READY ? RUNNING : FAILED;
    return readback->state != RUNNING;
}

bool readback_succeeded(const struct readback *readback) {
    return readback->state == FINISHED && !gpu_is_lost(readback->gpu);
}

/* The digest of part of a read. If that has chunks' digests, the part must begin and end at their bounds. */
static uint64_t digest_of(const struct read *read, int64_t at, int64_t length) {
    if (read->form == READ_BYTES)
        return digest_bytes(read->pool_block.start + at, length, read->offset + at);
    uint64_t digest = 0;
    for (int64_t chunk = gpu_chunk_size(read->length), i = at / chunk; i * chunk < at + length; i++)
        digest += ((const uint64_t *)read->pool_block.start)[i];
    return digest;
}

uint64_t readback_digest(const struct readback *readback) {
    return readback_succeeded(readback) ? digest_of(&readback->reads[WHOLE], 0, readback->request.length) : 0;
}

const void *readback_bytes(const struct readback *readback) {
    const struct read *whole = &readback->reads[WHOLE];
    return readback_succeeded(readback) && whole->form == READ_BYTES ? whole->pool_block.start : NULL;
}

static void write_part(const struct buffer *buffer, const struct read *read, enum part part, int64_t offset,
                       int64_t length, unsigned marks) {
    if (read->form == READ_NOTHING)
        return;
    evidence_write(&(struct journal_snapshot){
        .owner = buffer->owner,
        .side = buffer->side,
        .part = part,
        .marks = marks,
        .offset = offset,
        .length = length,
        .digest = digest_of(read, 0, length),
        .data = read->form == READ_BYTES ? evidence_keep_copy(read->pool_block.start, length, BUDGET_CONTEXT)
                                         : NO_DATA});
}

/* The results are described as a buffer in host memory, so that observe.c can write their snapshots. */
static void write_range(const struct readback *readback, int64_t owner, unsigned marks) {
    const struct readback_request *request = &readback->request;
    const struct read *reads = readback->reads, *whole = &reads[WHOLE];
    bool has_bytes = whole->form == READ_BYTES;
    struct buffer copy = {.owner = owner,
                          .side = request->side,
                          .segment_count = 1,
                          .first = observe_flat_bytes((uintptr_t)whole->pool_block.start, request->length),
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
    for (const struct read *aligned = &reads[ALIGNED]; aligned <= &reads[ALIGNED_REST]; aligned++)
        write_part(&copy, aligned, PART_ALIGNED, aligned->offset, aligned->length, marks);
    if (request->length > HEAD_SIZE)
        write_part(&copy, has_bytes ? whole : &reads[HEAD], PART_HEAD, 0, HEAD_SIZE, moment);
    const struct read *base = &reads[HEAD_AT_BASE];
    write_part(&copy, base, PART_HEAD_AT_BASE, base->start - request->start, base->length, moment);
}

static void write_windows(const struct readback *readback, unsigned marks) {
    for (const struct readback_region *part = readback->regions;
         part < readback->regions + readback->region_count; part++) {
        struct allocation *region = allocation_rma_at(part->start, part->id);
        const struct read *read = part->read;
        if (region && read->form == READ_BYTES)
            window_scan_copy(region, part->length, read->pool_block.start + (part->start - read->start), NULL,
                             marks);
        if (region && read->form == READ_BLOCKS)
            window_scan_copy(region, part->length, NULL, (const uint64_t *)read->pool_block.start, marks);
    }
}

void readback_write(struct readback *readback, int64_t owner, unsigned marks) {
    if (!readback_succeeded(readback))
        return;
    if (readback->regions)
        write_windows(readback, marks);
    else if (readback->read_count > 0)
        write_range(readback, owner, marks);
}

void readback_release(struct readback *readback) {
    if (readback && readback_finished(readback)) {
        destroy(readback);
    } else if (readback) {
        readback->next_abandoned = NULL;
        *(abandoned.first ? &abandoned.last->next_abandoned : &abandoned.first) = readback;
        abandoned.last = readback;
    }
}
