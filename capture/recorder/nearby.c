#include "nearby.h"

#include <stdlib.h>
#include <string.h>

#include "../digest.h"
#include "allocation.h"
#include "buffer.h"
#include "pack.h"
#include "spares.h"
#include "writers.h"

enum { FEW_RUNS = 16, MANY_RUNS = 2048, MAX_ROOM = MEMORY_LONGEST_COPY };

struct run {
    uintptr_t start, end;
};

static struct {
    struct run items[MANY_RUNS];
    int count, limit;
} runs;

static bool add_run(uintptr_t address, int64_t length) {
    if (runs.count > 0 && runs.items[runs.count - 1].end == address)
        runs.items[runs.count - 1].end += length;
    else if (runs.count < runs.limit)
        runs.items[runs.count++] = (struct run){address, address + length};
    else
        return false;
    return true;
}

static bool add_runs(void *unused, struct runs added, bool extended) {
    (void)unused, (void)extended;
    for (int64_t i = 0; i < added.count; i++)
        if (!add_run(added.start + i * added.stride, added.length))
            return false;
    return true;
}

static int by_start(const void *a, const void *b) {
    uintptr_t left = ((const struct run *)a)->start, right = ((const struct run *)b)->start;
    return (left > right) - (left < right);
}

static bool is_ascending(const struct segment *segment) {
    const struct layout *type = segment->type;
    return type->ascending && (segment->count == 1 || type->extent >= type->high - type->low);
}

/* Lists runs in order of address, so that no byte of the payload lies between two of them, and
 * finds the bounds of the whole. Returns false if the bytes next to it may be padding. */
static bool list_runs(const struct buffer *buffer, struct run *bounds) {
    runs.count = 0;
    bool one_read_serves = buffer->memory < MEMORY_MANAGED || buffer_span(buffer) <= DEVICE_VIEW;
    runs.limit = one_read_serves && evidence_keeps_bytes(PURSE_CONTEXT) ? MANY_RUNS : FEW_RUNS;
    *bounds = (struct run){UINTPTR_MAX, 0};
    bool complete = true, ascending = true;
    for (int64_t i = 0; i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        if (segment_size(&segment) == 0)
            continue;
        if (segment.type->padded)
            return false;
        ascending &= is_ascending(&segment) && segment_low(&segment) >= bounds->end;
        bounds->start = MIN(bounds->start, segment_low(&segment));
        bounds->end = MAX(bounds->end, segment_high(&segment));
        complete = complete && pack_walk(&segment, 0, segment_size(&segment), add_runs, NULL);
    }
    if (!ascending && complete)
        qsort(runs.items, runs.count, sizeof *runs.items, by_start);
    else if (!ascending)
        runs.count = 0;
    return true;
}

/* A patch stays within a page that the payload touches, and within the payload's allocation. */
static void add_patch(struct nearby *nearby, uintptr_t edge, uintptr_t limit, bool leads) {
    const struct allocation *allocation = allocation_known(leads ? edge : edge - 1);
    uintptr_t length = MIN(leads ? edge % MEMORY_PAGE : -edge % MEMORY_PAGE, MIN(limit, HEAD_SIZE));
    if (allocation)
        length = MIN(length, leads ? edge - allocation->start : allocation->end - edge);
    if (length == 0)
        return;
    struct patch *patch = &nearby->patches[nearby->count++];
    patch->start = leads ? edge - length : edge;
    patch->length = length;
    patch->leads = leads;
}

void nearby_begin(struct buffer *buffer, enum trust trust) {
    struct nearby *nearby = &buffer->nearby;
    nearby_release(nearby);
    struct run bounds;
    if (!list_runs(buffer, &bounds))
        return;
    nearby->patches = runs.count > 1 ? spare_take((runs.count + 1) * sizeof(struct patch)) : nearby->margins;
    add_patch(nearby, bounds.start, HEAD_SIZE, true);
    add_patch(nearby, bounds.end, HEAD_SIZE, false);
    uintptr_t end = 0;
    for (int i = 0; i + 1 < runs.count; i++) {
        end = MAX(end, runs.items[i].end);
        if (runs.items[i + 1].start > end)
            add_patch(nearby, end, runs.items[i + 1].start - end, false);
    }
    nearby_watch(buffer, trust);
}

/* Writes a patch if its bytes differ from `before` in places that have no other writer. */
static void write_change(const struct buffer *buffer, const struct patch *patch, const unsigned char *before,
                         const unsigned char *bytes, unsigned marks, bool inside_payload) {
    unsigned char now[HEAD_SIZE]; /* a thread may be changing the bytes */
    memcpy(now, bytes, patch->length);
    uint64_t changed = 0;
    for (int i = 0; i < patch->length; i++)
        changed |= (uint64_t)(now[i] != before[i]) << i;
    changed = writers_unknown(buffer, patch, changed);
    if (changed && !inside_payload)
        changed &= ~writers_allocator(patch, before, now);
    if (!changed)
        return;
    if (writers_possible(patch) || buffer_is_unsettled(buffer))
        marks |= MARK_CONTESTED;
    if (marks & MARK_CONTESTED && !evidence_keeps_bytes(PURSE_CONTEXT))
        return;
    evidence_write(&(struct journal_snapshot){.owner = buffer->owner,
                                              .side = SIDE_RECV,
                                              .part = PART_NEARBY,
                                              .marks = marks,
                                              .offset = patch->start - buffer->first.address,
                                              .length = patch->length,
                                              .digest = digest_bytes(now, patch->length, 0),
                                              .changed = changed,
                                              .data = evidence_keep_copy(now, patch->length, PURSE_CONTEXT)});
}

struct page_view {
    uintptr_t start;
    const unsigned char *bytes;
};

/* One read of a page of host memory serves all of the gaps in it. */
static const unsigned char *view_patch(const struct nearby *nearby, const struct patch *patch,
                                       enum trust trust, struct page_view *page) {
    uintptr_t start = patch->start & -MEMORY_PAGE;
    bool has_gaps = nearby->patches != nearby->margins;
    if (start != page->start && (!has_gaps || device_holds(patch->start)))
        return memory_view(patch->start, patch->length, trust);
    if (start != page->start)
        *page = (struct page_view){start, memory_view(start, MEMORY_PAGE, trust)};
    return page->bytes ? page->bytes + (patch->start - start) : NULL;
}

void nearby_watch(struct buffer *buffer, enum trust trust) {
    struct nearby *nearby = &buffer->nearby;
    if (nearby->boundary == recorder.boundary ||
        (recorder.at_exit && nearby->boundary + 1 != recorder.boundary))
        return;
    nearby->boundary = recorder.boundary;
    if (buffer->memory >= MEMORY_MANAGED && buffer_span(buffer) <= DEVICE_VIEW)
        memory_view(segment_low(&buffer->first), buffer_span(buffer), TRUST_NONE); /* it holds every patch */
    struct page_view page = {0};
    for (struct patch *patch = nearby->patches; patch < nearby->patches + nearby->count; patch++) {
        const unsigned char *bytes = patch->length > 0 ? view_patch(nearby, patch, trust, &page) : NULL;
        if (!bytes) {
            patch->length = 0;
            continue;
        }
        if (!recorder.at_exit)
            memcpy(patch->bytes, bytes, patch->length);
        else if (memcmp(patch->bytes, bytes, patch->length) != 0)
            write_change(buffer, patch, patch->bytes, bytes, MARK_WATCHED, false);
    }
}

void nearby_keep_room(struct buffer *buffer, enum trust trust) {
    struct nearby *nearby = &buffer->nearby;
    if (!buffer->may_be_short || !segment_is_dense(&buffer->first) || buffer->size > MAX_ROOM ||
        (buffer->size > HEAD_SIZE && !evidence_afford_read(buffer->size, false)))
        return;
    const void *bytes = memory_view(segment_low(&buffer->first), buffer->size, trust);
    if (!bytes)
        return;
    nearby->room = spare_take(buffer->size);
    memcpy(nearby->room, bytes, buffer->size);
}

void nearby_end(struct buffer *buffer, int64_t received, enum trust trust) {
    if (!buffer->nearby.room || received == buffer->size)
        return;
    struct patch rest = {.start = segment_low(&buffer->first) + received,
                         .length = MIN(buffer->size - received, HEAD_SIZE)};
    const unsigned char *bytes = memory_view(rest.start, rest.length, trust);
    if (bytes)
        write_change(buffer, &rest, buffer->nearby.room + received, bytes,
                     buffer->seen.changed_outside ? 0 : MARK_WATCHED, true);
}

void nearby_release(struct nearby *nearby) {
    if (nearby->patches != nearby->margins)
        spare_give(nearby->patches);
    spare_give(nearby->room);
    nearby->patches = NULL;
    nearby->room = NULL;
    nearby->count = 0;
}
