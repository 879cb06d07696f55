#include "guard_bytes.h"

#include <stdlib.h>
#include <string.h>

#include "../digest.h"
#include "allocation.h"
#include "buffer.h"
#include "cached_malloc.h"
#include "pack.h"
#include "site.h"
#include "threads.h"
#include "transfer.h"
#include "writers.h"

/* Only the gaps between the first FEW_RUNS contiguous runs are watched, or MANY_RUNS while the budget
 * lasts. */
enum { FEW_RUNS = 16, MANY_RUNS = 2048, MAX_INITIAL_COPY = MEMORY_LONGEST_COPY };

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

/* Fills `runs` in order of address, so that no byte of the payload lies between two of them, and finds the
 * bounds of the whole buffer. Returns false if the type has padding, which a library may write. */
NOINLINE static bool list_runs(const struct buffer *buffer, struct run *bounds) {
    runs.count = 0;
    bool one_read_serves = buffer->memory < MEMORY_MANAGED || buffer_span(buffer) <= DEVICE_VIEW;
    runs.limit = one_read_serves && evidence_keeps_bytes(BUDGET_CONTEXT) ? MANY_RUNS : FEW_RUNS;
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

/* Adds up to `limit` guard bytes before or after `edge`. They stay within a page that the payload touches,
 * and within the payload's allocation. */
static void add_range(struct guard_bytes *guards, uintptr_t edge, uintptr_t limit, bool precedes_payload) {
    const struct allocation *allocation = allocation_known(precedes_payload ? edge : edge - 1);
    uintptr_t length =
        MIN(precedes_payload ? edge % MEMORY_PAGE : -edge % MEMORY_PAGE, MIN(limit, HEAD_SIZE));
    if (allocation)
        length = MIN(length, precedes_payload ? edge - allocation->start : allocation->end - edge);
    if (length == 0)
        return;
    struct guard_range *range = &guards->ranges[guards->count++];
    range->start = precedes_payload ? edge - length : edge;
    range->length = length;
    range->precedes_payload = precedes_payload;
}

NOINLINE static void find_ranges(struct buffer *buffer) {
    struct guard_bytes *guards = &buffer->guards;
    guard_bytes_release(guards);
    struct run bounds = {buffer->run, buffer->run + buffer->size};
    runs.count = 1;
    if ((!buffer->run || buffer->first.type->padded) && !list_runs(buffer, &bounds))
        return;
    guards->ranges = cached_malloc(MAX(runs.count + 1, 2) * sizeof *guards->ranges);
    guards->has_gaps = runs.count > 1;
    add_range(guards, bounds.start, HEAD_SIZE, true);
    add_range(guards, bounds.end, HEAD_SIZE, false);
    uintptr_t end = 0;
    for (int i = 0; i + 1 < runs.count; i++) {
        end = MAX(end, runs.items[i].end);
        if (runs.items[i + 1].start > end)
            add_range(guards, end, runs.items[i + 1].start - end, false);
    }
}

/* A copy of a receive buffer's initial contents, which shows whether the library wrote past the end of a
 * short message. It is either the whole buffer, or a few bytes where the message is expected to end. */
struct room {
    int64_t start, end, capacity;
    uint64_t logical_time;
    uint64_t changed; /* at an expected end, a bit for each byte that changed inside a call */
    unsigned char bytes[];
};

static void copy_initial_contents(struct buffer *buffer, int64_t start, int64_t length, enum trust trust) {
    struct room *room = buffer->guards.room;
    const void *bytes = buffer->run ? memory_view_on_host(buffer->run + start, length, trust)
                                    : memory_view(segment_low(&buffer->first) + start, length, trust);
    buffer->guards.has_initial_copy = bytes;
    if (!bytes)
        return;
    if (!room || length > room->capacity) {
        cached_free(room);
        room = buffer->guards.room = cached_malloc(sizeof *room + length);
        room->capacity = length;
    }
    memcpy(room->bytes, bytes, length);
    room->start = start;
    room->end = start + length;
    room->logical_time = recorder.logical_time;
    room->changed = 0;
}

/* Updates the copy at an expected end with what the program stores between calls. A byte that changes
 * inside a call keeps its old value in the copy: only at completion is the message's length known, and so
 * whether that was a stray write. */
NOINLINE static void watch_expected_end(struct buffer *buffer, enum trust trust) {
    struct room *room = buffer->guards.room;
    int64_t length = room->end - room->start;
    const unsigned char *bytes = memory_view_on_host(buffer->run + room->start, length, trust);
    buffer->guards.has_initial_copy = bytes;
    if (!recorder.at_exit)
        room->logical_time = recorder.logical_time;
    if (!bytes || memcmp(room->bytes, bytes, length) == 0)
        return;
    for (int i = 0; i < length; i++)
        if (recorder.at_exit)
            room->changed |= (uint64_t)(room->bytes[i] != bytes[i]) << i;
        else if (!(room->changed >> i & 1))
            room->bytes[i] = bytes[i];
}

/* Copies the whole receive buffer if that is cheap. Otherwise it copies the bytes after the expected end,
 * taking the message to be as long as the last short one at this call site. */
static void keep_initial_contents(struct buffer *buffer, enum trust trust) {
    if (!buffer->may_be_short || !(buffer->run || segment_is_dense(&buffer->first)))
        return;
    if (buffer->size <= HEAD_SIZE ||
        (buffer->size <= MAX_INITIAL_COPY && evidence_afford_read(buffer->size, false)))
        return copy_initial_contents(buffer, 0, buffer->size, trust);
    int64_t expected = transfer_of(buffer)->site->short_length;
    if (buffer->run && 0 < expected && expected < buffer->size)
        copy_initial_contents(buffer, expected, MIN(buffer->size - expected, HEAD_SIZE), trust);
}

void guard_bytes_begin(struct buffer *buffer, enum trust trust) {
    bool has_too_many = buffer->guards.count > FEW_RUNS + 1 && !evidence_keeps_bytes(BUDGET_CONTEXT);
    if (!buffer->guards.ranges || buffer->guards.has_lost_ranges || has_too_many)
        find_ranges(buffer);
    buffer->guards.has_initial_copy = false;
    guard_bytes_watch(buffer, trust);
    keep_initial_contents(buffer, trust);
}

/* Compares up to eight bytes, and returns a bit for each that differs. */
static uint64_t differing_bytes(const unsigned char *a, const unsigned char *b, int count) {
    uint64_t mask = 0;
    if (count < 8 || memcmp(a, b, 8) != 0)
        for (int i = 0; i < count; i++)
            mask |= (uint64_t)(a[i] != b[i]) << i;
    return mask;
}

enum { WORD = 8 };

/* Whether a change begins in the word next to the payload, and ends within half of the guard bytes. A thread
 * that works on the rest of the array changes more. */
static bool is_short_and_adjacent(const struct guard_range *range, uint64_t changed) {
    uint64_t outwards =
        range->precedes_payload ? __builtin_bswap64(changed << (HEAD_SIZE - range->length)) : changed;
    return outwards % (1 << WORD) != 0 && outwards >> HEAD_SIZE / 2 == 0;
}

/* Returns MARK_LIKE_OVERRUN for a site's first change that looks like one, although another thread has run.
 * Nothing tells it from that thread's store. A store too may recur in every call, and may repeat the payload
 * if the data is periodic or symmetric. */
static unsigned overrun_mark(const struct buffer *buffer, const struct guard_range *range, uint64_t changed) {
    const struct transfer *transfer = transfer_of(buffer);
    /* If other threads make calls too, it is usual for a request or a status of theirs to change. */
    if (transfer->nested || events.threads > 1 || transfer->site->may_have_overrun)
        return 0;
    if (!is_short_and_adjacent(range, changed) || device_work_pending())
        return 0;
    transfer->site->may_have_overrun = true;
    return writers_may_be_hidden(range) ? 0 : MARK_LIKE_OVERRUN;
}

/* Writes a snapshot of a range if it differs from `before` in bytes that have no other known writer. */
NOINLINE static void write_change(const struct buffer *buffer, const struct guard_range *range,
                                  const unsigned char *before, const unsigned char *bytes, unsigned marks,
                                  bool inside_payload) {
    unsigned char now[HEAD_SIZE]; /* a thread may be changing the bytes */
    memcpy(now, bytes, range->length);
    uint64_t changed = 0;
    for (int at = 0; at < range->length; at += 8)
        changed |= differing_bytes(now + at, before + at, MIN(range->length - at, 8)) << at;
    changed = writers_exclude_known(buffer, range, changed);
    if (changed && !inside_payload)
        changed &= ~writers_allocator_mask(range, before, now);
    if (!changed)
        return;
    if (buffer_is_unsettled(buffer))
        marks |= MARK_CONTESTED;
    else if (threads_may_have_run(inside_payload ? buffer->began_at : recorder.logical_time - 1))
        marks |= MARK_CONTESTED | (marks & MARK_WATCHED ? overrun_mark(buffer, range, changed) : 0);
    else if (writers_may_be_hidden(range))
        marks |= MARK_CONTESTED;
    bool proves_nothing = marks & MARK_CONTESTED && !(marks & MARK_LIKE_OVERRUN);
    if (proves_nothing && !evidence_keeps_bytes(BUDGET_CONTEXT))
        return;
    evidence_write(
        &(struct journal_snapshot){.owner = buffer->owner,
                                   .side = buffer->side,
                                   .part = PART_NEARBY,
                                   .marks = marks,
                                   .offset = range->start - buffer->first.address,
                                   .length = range->length,
                                   .digest = digest_bytes(now, range->length, 0),
                                   .changed = changed,
                                   .data = evidence_keep_copy(now, range->length, BUDGET_CONTEXT)});
}

struct page_view {
    uintptr_t start;
    const unsigned char *bytes;
};

/* Returns the current bytes of a range, or NULL. One read of a page of host memory serves all of the gaps
 * in it. */
static const unsigned char *view_range(const struct guard_bytes *guards, const struct guard_range *range,
                                       enum trust trust, struct page_view *page) {
    uintptr_t start = range->start & -MEMORY_PAGE;
    if (start != page->start && (!guards->has_gaps || device_holds(range->start)))
        return memory_view(range->start, range->length, trust);
    if (start != page->start)
        *page = (struct page_view){start, memory_view(start, MEMORY_PAGE, trust)};
    return page->bytes ? page->bytes + (range->start - start) : NULL;
}

static bool is_as_remembered(const struct guard_range *range, const unsigned char *bytes) {
    _Static_assert((int)HEAD_SIZE == MEMORY_LINE, "most ranges are a whole line");
    return range->length == HEAD_SIZE ? memory_is_same_line(range->bytes, bytes)
                                      : memcmp(range->bytes, bytes, range->length) == 0;
}

static void watch_range(struct buffer *buffer, struct guard_range *range, const unsigned char *bytes) {
    if (!bytes) {
        range->length = 0;
        buffer->guards.has_lost_ranges = true;
    } else if (!recorder.at_exit && range->length == HEAD_SIZE) {
        memory_copy_line(range->bytes, bytes);
    } else if (!recorder.at_exit) {
        memcpy(range->bytes, bytes, range->length);
    } else if (!is_as_remembered(range, bytes)) {
        write_change(buffer, range, range->bytes, bytes, MARK_WATCHED, false);
    }
}

NOINLINE FLATTEN static void watch_scattered(struct buffer *buffer, enum trust trust) {
    struct guard_bytes *guards = &buffer->guards;
    bool is_copied_whole =
        guards->has_gaps || buffer->memory == MEMORY_MANAGED || buffer->size < DEVICE_KERNEL_FROM;
    if (buffer->memory >= MEMORY_MANAGED && is_copied_whole && buffer_span(buffer) <= DEVICE_VIEW)
        memory_view(segment_low(&buffer->first), buffer_span(buffer),
                    TRUST_NONE); /* one copy serves every range */
    struct page_view page = {0};
    for (struct guard_range *range = guards->ranges; range < guards->ranges + guards->count; range++)
        watch_range(buffer, range, range->length > 0 ? view_range(guards, range, trust, &page) : NULL);
}

void guard_bytes_watch(struct buffer *buffer, enum trust trust) {
    struct guard_bytes *guards = &buffer->guards;
    if (guards->logical_time == recorder.logical_time ||
        (recorder.at_exit && guards->logical_time + 1 != recorder.logical_time))
        return;
    guards->logical_time = recorder.logical_time;
    if (guards->has_initial_copy && guards->room->start > 0)
        watch_expected_end(buffer, trust);
    if (trust != TRUST_CHECKED)
        return watch_scattered(buffer, trust);
    for (struct guard_range *range = guards->ranges, *end = range + guards->count; range < end; range++)
        watch_range(buffer, range, (const void *)range->start);
}

void guard_bytes_end(struct buffer *buffer, int64_t received, enum trust trust) {
    if (received == buffer->size || !buffer->may_be_short)
        return;
    transfer_of(buffer)->site->short_length = received;
    const struct room *room = buffer->guards.room;
    if (!buffer->guards.has_initial_copy || received < room->start || received >= room->end)
        return;
    struct guard_range rest = {.start = segment_low(&buffer->first) + received,
                               .length = MIN(room->end - received, HEAD_SIZE)};
    const unsigned char *bytes = memory_view(rest.start, rest.length, trust);
    bool was_watched =
        room->logical_time + 1 == recorder.logical_time || !buffer->seen.changed_outside_library;
    if (bytes)
        write_change(buffer, &rest, room->bytes + (received - room->start), bytes,
                     was_watched ? MARK_WATCHED : 0, true);
}

void guard_bytes_release(struct guard_bytes *guards) {
    cached_free(guards->ranges);
    cached_free(guards->room);
    guards->ranges = NULL;
    guards->room = NULL;
    guards->has_initial_copy = guards->has_lost_ranges = false;
    guards->count = 0;
}
