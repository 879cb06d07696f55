#include "window_scan.h"

#include <string.h>

#include "../digest.h"
#include "cached_malloc.h"
#include "changed_blocks.h"
#include "device/device.h"
#include "evidence.h"
#include "fault_handler.h"
#include "safe_copy.h"
#include "threads.h"

enum {
    CHUNK_BLOCKS = CHUNK / DIGEST_BLOCK,
    CHUNKS_PER_QUERY = 256,
    CHUNKS_PER_COPY = DEVICE_VIEW / CHUNK,
    CHUNKS_PER_KERNEL = 1 << 14,
    CHUNKS_PER_BLOCK_KERNEL = 1 << 10,
};

_Static_assert(CHUNK_BLOCKS == 64, "a word has a bit for each block of a chunk");
_Static_assert((int)CHUNK_BLOCKS <= CHANGED_BLOCKS_MAX, "a chunk's changes are written at once");

/* The contents of a region from `offset` on: a copy of the bytes, or else the digest of each block. */
struct content {
    const struct allocation *region;
    int64_t offset;
    const unsigned char *bytes;
    const uint64_t *digests;
    unsigned marks;
};

/* Returns the marks that say whether something other than RMA may be writing the region now. */
static unsigned current_marks(const struct allocation *region) {
    if (device_work_may_write(region->memory))
        return MARK_CONTESTED | MARK_UNSETTLED;
    return recorder.hidden_writers ? MARK_CONTESTED : 0;
}

static struct journal_snapshot snapshot_of(const struct allocation *region, enum part part, int64_t offset,
                                           int64_t length, unsigned marks) {
    return (struct journal_snapshot){.owner = region->id,
                                     .side = SIDE_EXPOSED,
                                     .part = part,
                                     .offset = offset,
                                     .length = length,
                                     .data = NO_DATA,
                                     .marks = marks};
}

/* Writes a run of changed blocks within one chunk. */
static void write_changed(const struct content *content, int64_t offset, int64_t length,
                          const uint64_t *earlier_digests) {
    const struct allocation *region = content->region;
    changed_blocks_write(&(struct changed_blocks){
        .region = region,
        .offset = offset,
        .length = length,
        .bytes = content->bytes ? content->bytes + (offset - content->offset) : NULL,
        .digests = region->state->digests + offset / DIGEST_BLOCK,
        .earlier_digests = earlier_digests,
        .is_first_snapshot = !region->state->seen[offset / CHUNK] && region_size(region) > SMALL,
        .marks = content->marks});
}

static void write_covered(const struct allocation *region, int64_t offset, int64_t length, unsigned marks) {
    struct journal_snapshot covered = snapshot_of(region, PART_COVERED, offset, length, marks);
    if (length > 0)
        evidence_write(&covered);
}

/* Writes the last range of a scan, marked as contested if another thread may have run. One such range
 * marks the whole snapshot, so the others need not make the system call for each thread. */
static void write_last_covered(const struct allocation *region, int64_t offset, int64_t length,
                               unsigned marks) {
    bool is_contested = length > 0 && threads_may_have_run(region->state->earlier_logical_time);
    write_covered(region, offset, length, marks | (is_contested ? MARK_CONTESTED : 0));
}

/* Which pages of the range being scanned have never been touched. They are not read: in shared memory a
 * read would allocate them, and a job may have a window far larger than it uses. */
static struct {
    bool known;
    uintptr_t first_page;
    unsigned char pages[CHUNKS_PER_QUERY * CHUNK / MEMORY_PAGE + 1];
} residency;

static bool is_untouched(uintptr_t address) {
    return residency.known && !(residency.pages[address / MEMORY_PAGE - residency.first_page] & 1);
}

static void query_residency(const struct allocation *region, int64_t offset, int64_t length) {
    residency.first_page = (region->start + offset) / MEMORY_PAGE;
    residency.known = region->state->starts_as_zeros &&
                      memory_touched_pages(region->start + offset, length, residency.pages);
}

static int64_t block_length(const struct allocation *region, int64_t offset) {
    return MIN(region_size(region) - offset, DIGEST_BLOCK);
}

static uint64_t last_digest(const struct allocation *region, int64_t offset) {
    uint64_t *last = &region->state->digests[offset / DIGEST_BLOCK];
    return *last ?: (*last = digest_zeros(block_length(region, offset), offset));
}

/* Returns whether a block has changed. It stores the new digest, and puts the previous one in `earlier`. */
static bool block_changed(const struct allocation *region, int64_t offset, uint64_t digest,
                          uint64_t *earlier) {
    if (is_untouched(region->start + offset) &&
        is_untouched(region->start + offset + block_length(region, offset) - 1))
        return false;
    *earlier = last_digest(region, offset);
    region->state->digests[offset / DIGEST_BLOCK] = digest;
    return digest != *earlier;
}

/* Returns a mask of the blocks that overlap a range within one chunk. */
static uint64_t blocks_holding(int64_t start, int64_t end) {
    int first = start % CHUNK / DIGEST_BLOCK, last = (end - 1) % CHUNK / DIGEST_BLOCK;
    return UINT64_MAX << first & UINT64_MAX >> (CHUNK_BLOCKS - 1 - last);
}

static void remove_coldest(struct window_state *state) {
    struct hot_chunk *coldest = state->hot, *end = state->hot + state->hot_count--;
    for (struct hot_chunk *hot = state->hot; hot < end; hot++)
        coldest = hot->changed_at < coldest->changed_at ? hot : coldest;
    memmove(coldest, coldest + 1, (end - coldest - 1) * sizeof *coldest);
}

/* Returns the index that a chunk has in the sorted array of hot chunks, or would have. */
static int place_among_hot(const struct window_state *state, int64_t chunk) {
    int at = 0;
    while (at < state->hot_count && state->hot[at].chunk < chunk)
        at++;
    return at;
}

uint64_t window_state_make_hot(struct window_state *state, int64_t start, int64_t end) {
    int64_t chunk = start / CHUNK;
    int at = place_among_hot(state, chunk);
    if (at == state->hot_count || state->hot[at].chunk != chunk) {
        if (state->hot_count == HOT_CHUNKS)
            remove_coldest(state);
        at = place_among_hot(state, chunk);
        memmove(&state->hot[at + 1], &state->hot[at], (state->hot_count++ - at) * sizeof *state->hot);
        state->hot[at] = (struct hot_chunk){.chunk = chunk};
    }
    struct hot_chunk *hot = &state->hot[at];
    uint64_t were_hot = hot->blocks;
    hot->changed_at = state->snapshots;
    hot->recent_blocks |= blocks_holding(start, end);
    hot->blocks |= hot->recent_blocks;
    return were_hot;
}

/* A pipeline works its way through an array, and then wraps around. So if the changes within a chunk move
 * in one direction, the next chunk in that direction is made hot before they reach it. */
static void expect_next_chunk(const struct allocation *region, int64_t chunk, uint64_t were_hot,
                              uint64_t changed) {
    int64_t chunks = region_chunks(region);
    bool ascends = __builtin_clzll(changed) < __builtin_clzll(were_hot);
    bool descends = __builtin_ctzll(changed) < __builtin_ctzll(were_hot);
    if (ascends == descends)
        return;
    int64_t next = (chunk + chunks + (ascends ? 1 : -1)) % chunks;
    int64_t nearest_byte = ascends ? next * CHUNK : MIN((next + 1) * CHUNK, region_size(region)) - 1;
    window_state_make_hot(region->state, nearest_byte, nearest_byte + 1);
}

void window_note_change(const struct allocation *region, int64_t start, int64_t end) {
    struct window_state *state = region->state;
    uint64_t were_hot = window_state_make_hot(state, start, end), changed = blocks_holding(start, end);
    state->changed_at = state->snapshots;
    state->cold_changes += !were_hot;
    if (changed & ~were_hot)
        state->new_block_at = state->snapshots;
    if (were_hot && region->memory < MEMORY_MANAGED)
        expect_next_chunk(region, start / CHUNK, were_hot, changed);
}

/* Scans whole blocks within one chunk. */
static void scan_blocks(const struct content *content, int64_t start, int64_t end) {
    const struct allocation *region = content->region;
    struct window_state *state = region->state;
    int64_t chunk = start / CHUNK;
    bool changed = false, touched = false;
    for (uintptr_t page = (region->start + start) & -MEMORY_PAGE; !touched && page < region->start + end;
         page += MEMORY_PAGE)
        touched = !is_untouched(page);
    state->bytes_read += touched && content->bytes ? end - start : CHUNK / 128;
    uint64_t of_bytes[CHUNK_BLOCKS];
    const uint64_t *digests =
        content->bytes ? of_bytes : content->digests + (start - content->offset) / DIGEST_BLOCK;
    if (touched && content->bytes)
        digest_blocks(content->bytes + (start - content->offset), end - start, start, of_bytes);
    for (int64_t at = start; touched && at < end; at += DIGEST_BLOCK) {
        int64_t first = at;
        uint64_t earlier_digests[CHUNK_BLOCKS];
        while (at < end && block_changed(region, at, digests[(at - start) / DIGEST_BLOCK],
                                         &earlier_digests[(at - first) / DIGEST_BLOCK]))
            at += DIGEST_BLOCK;
        if (at == first)
            continue;
        write_changed(content, first, MIN(at, end) - first, earlier_digests);
        changed = true;
        if (state->seen[chunk] && region_size(region) > SMALL)
            window_note_change(region, first, MIN(at, end));
    }
    state->seen[chunk] = true;
    if (changed && state->chunk_digests) {
        state->chunk_digests[chunk] = 0;
        for (int64_t at = chunk * CHUNK; at < end; at += DIGEST_BLOCK)
            state->chunk_digests[chunk] += state->digests[at / DIGEST_BLOCK];
    }
}

static int64_t length_of(const struct allocation *region, int64_t first, int64_t count) {
    return MIN(count * CHUNK, region_size(region) - first * CHUNK);
}

static void scan_content(const struct content *content, int64_t count) {
    residency.known = false;
    for (int64_t chunk = content->offset / CHUNK; count-- > 0; chunk++)
        scan_blocks(content, chunk * CHUNK, chunk * CHUNK + length_of(content->region, chunk, 1));
}

/* Copies up to a chunk of host memory, leaving out its untouched pages. It stops at a page that cannot be
 * read, and then shortens `length`. */
static const unsigned char *copy_touched(uintptr_t start, int64_t *length) {
    static _Alignas(MEMORY_PAGE) unsigned char pages[3 * MEMORY_PAGE + CHUNK];
    unsigned char *copy = pages + MEMORY_PAGE + start % MEMORY_PAGE;
    for (int64_t at = 0, next; at < *length; at = next) {
        bool untouched = is_untouched(start + at);
        for (next = at; next < *length && is_untouched(start + next) == untouched;)
            next = MIN(next + MEMORY_PAGE - (int64_t)((start + next) % MEMORY_PAGE), *length);
        if (untouched)
            continue;
        /* A block at either end may reach into an untouched page. */
        if (at > 0)
            memset(copy + at - DIGEST_BLOCK, 0, DIGEST_BLOCK);
        if (next < *length)
            memset(copy + next, 0, DIGEST_BLOCK);
        int64_t copied = safe_copy(copy + at, start + at, next - at);
        if (copied < next - at)
            *length = at + copied;
    }
    return copy;
}

/* Some whole blocks of a region in host memory. */
struct blocks {
    const struct allocation *region;
    int64_t start, end;
};

/* Narrows a range to the span of its changed blocks, reading in place. It runs under fault_handler_read. */
static void trim_unchanged(void *context) {
    struct blocks *blocks = context;
    const struct allocation *region = blocks->region;
    int64_t start = blocks->start, end = blocks->end;
    uint64_t digests[CHUNK_BLOCKS];
    digest_blocks((const void *)(region->start + start), end - start, start, digests);
    blocks->start = end;
    for (int64_t at = start; at < end; at += DIGEST_BLOCK) {
        if (digests[(at - start) / DIGEST_BLOCK] == last_digest(region, at))
            continue;
        blocks->start = MIN(blocks->start, at);
        blocks->end = MIN(at + DIGEST_BLOCK, end);
    }
}

static bool is_all_touched(uintptr_t start, uintptr_t end) {
    for (uintptr_t page = start & -MEMORY_PAGE; page < end; page += MEMORY_PAGE)
        if (is_untouched(page))
            return false;
    return true;
}

/* Scans blocks within one chunk. Returns the offset at which it met an unreadable page, or else `end`.
 * Most blocks have not changed, and reading those in place takes half as long as copying them. The changed
 * ones are copied first, since a peer may still be writing them. */
static int64_t scan_run(const struct allocation *region, int64_t start, int64_t end, unsigned marks) {
    struct blocks changed = {region, start, end};
    if (!IS_SANITIZED && is_all_touched(region->start + start, region->start + end))
        fault_handler_read(region->start + start, end - start, trim_unchanged, &changed);
    int64_t wanted = changed.end - changed.start, copied = wanted;
    region->state->bytes_read += end - start - wanted;
    struct content content = {region, changed.start, copy_touched(region->start + changed.start, &copied),
                              NULL, marks};
    if (wanted > 0)
        scan_blocks(&content, changed.start,
                    changed.start + (copied == wanted ? wanted : copied & -DIGEST_BLOCK));
    region->state->seen[start / CHUNK] = true;
    return copied == wanted ? end : changed.start + copied;
}

/* Scans a range of host memory. Blocks that overlap an unreadable page are left out of what the snapshot
 * covers. */
static void scan_host(const struct allocation *region, int64_t offset, int64_t end, unsigned marks) {
    int64_t covered_from = offset, queried_to = offset;
    while (offset < end) {
        if (offset >= queried_to) {
            queried_to = MIN((offset & -CHUNK) + CHUNKS_PER_QUERY * CHUNK, end);
            query_residency(region, offset, queried_to - offset);
        }
        int64_t run_end = MIN((offset | (CHUNK - 1)) + 1, end);
        offset = scan_run(region, offset, run_end, marks);
        if (offset == run_end)
            continue;
        write_last_covered(region, covered_from, (offset & -DIGEST_BLOCK) - covered_from, marks);
        int64_t next_page = ((region->start + offset) | (MEMORY_PAGE - 1)) + 1 - region->start;
        covered_from = offset = (next_page + DIGEST_BLOCK - 1) & -DIGEST_BLOCK;
        region->state->bytes_read += MEMORY_PAGE;
    }
    write_last_covered(region, covered_from, end - covered_from, marks);
}

void window_scan_hot_blocks(const struct allocation *region, int64_t skip_from, int64_t skip_to) {
    const struct window_state *state = region->state;
    unsigned marks = current_marks(region);
    int64_t covered_from = 0, covered_to = 0;
    residency.known = false;
    for (const struct hot_chunk *hot = state->hot; hot < state->hot + state->hot_count; hot++) {
        bool is_skipped = skip_from <= hot->chunk && hot->chunk < skip_to;
        for (uint64_t left = is_skipped ? 0 : hot->blocks, rest; left; left = rest) {
            rest = left & (left + (left & -left)); /* without its lowest run of ones */
            int64_t start = hot->chunk * CHUNK + __builtin_ctzll(left) * DIGEST_BLOCK,
                    end = MIN((hot->chunk + 1) * CHUNK - __builtin_clzll(left ^ rest) * DIGEST_BLOCK,
                              region_size(region));
            if (scan_run(region, start, end, marks) < end)
                continue;
            if (start != covered_to) {
                write_covered(region, covered_from, covered_to - covered_from, marks);
                covered_from = start;
            }
            covered_to = end;
        }
    }
    write_last_covered(region, covered_from, covered_to - covered_from, marks);
}

void window_scan_bytes(const struct allocation *region, int64_t start, int64_t end) {
    scan_host(region, start & -DIGEST_BLOCK,
              MIN((end + DIGEST_BLOCK - 1) & -DIGEST_BLOCK, region_size(region)), current_marks(region));
}

/* Scans GPU chunks block by block, and returns how many chunks it covered. If the budget could not keep
 * the bytes anyway, a GPU kernel computes the digests and nothing is copied. */
static int64_t scan_device_blocks(const struct allocation *region, int64_t first, int64_t count,
                                  unsigned marks) {
    static uint64_t digests[CHUNKS_PER_BLOCK_KERNEL * CHUNK_BLOCKS];
    for (int64_t done = 0, step; done < count; done += step) {
        struct content content = {region, (first + done) * CHUNK, NULL, digests, marks};
        uintptr_t start = region->start + content.offset;
        step = MIN(count - done, CHUNKS_PER_BLOCK_KERNEL);
        if (evidence_can_keep(BUDGET_RMA, CHUNK) ||
            !device_digest(start, length_of(region, first + done, step), content.offset, DIGEST_BLOCK,
                           digests)) {
            step = MIN(step, CHUNKS_PER_COPY);
            content.bytes = device_view(start, length_of(region, first + done, step));
            if (!content.bytes)
                return done;
        }
        scan_content(&content, step);
    }
    return count;
}

static bool chunk_changed(const struct allocation *region, int64_t chunk, uint64_t digest) {
    uint64_t *known = &region->state->chunk_digests[chunk];
    if (!*known)
        *known = digest_zeros(length_of(region, chunk, 1), chunk * CHUNK);
    return digest != *known;
}

/* Scans GPU chunks, and returns how many it covered. A GPU kernel computes each chunk's digest, and only
 * the chunks that changed are scanned block by block. */
static int64_t scan_device(const struct allocation *region, int64_t first, int64_t count, unsigned marks) {
    static uint64_t digests[CHUNKS_PER_KERNEL];
    for (int64_t done = 0; done < count; done += CHUNKS_PER_KERNEL) {
        int64_t base = first + done, step = MIN(count - done, CHUNKS_PER_KERNEL),
                length = length_of(region, base, step);
        if (!device_digest(region->start + base * CHUNK, length, base * CHUNK, CHUNK, digests))
            return done + scan_device_blocks(region, base, count - done, marks);
        region->state->bytes_read += device_read_cost(length, region->memory);
        for (int64_t at = 0; at < step; at++) {
            int64_t run = at;
            while (at < step && chunk_changed(region, base + at, digests[at]))
                at++;
            int64_t covered = scan_device_blocks(region, base + run, at - run, marks);
            if (covered < at - run)
                return done + run + covered;
            if (at < step)
                region->state->seen[base + at] = true;
        }
    }
    return count;
}

void window_scan(const struct allocation *region, int64_t first, int64_t count) {
    if (length_of(region, first, count) <= 0)
        return;
    unsigned marks = current_marks(region);
    if (region->memory < MEMORY_MANAGED)
        scan_host(region, first * CHUNK, first * CHUNK + length_of(region, first, count), marks);
    else
        write_last_covered(region, first * CHUNK,
                           length_of(region, first, scan_device(region, first, count, marks)), marks);
}

void window_scan_copy(struct allocation *region, int64_t length, const unsigned char *bytes,
                      const uint64_t *digests, unsigned marks) {
    window_state_of(region)->snapshots++;
    scan_content(&(struct content){region, 0, bytes, digests, marks}, (length + CHUNK - 1) / CHUNK);
    write_last_covered(region, 0, length, marks);
}

void window_scan_guard_bytes(const struct allocation *region) {
    uintptr_t before = MIN(region->start % MEMORY_PAGE, HEAD_SIZE),
              after = MIN(-region->end % MEMORY_PAGE, HEAD_SIZE);
    const struct device_range *range = region->memory >= MEMORY_MANAGED ? device_find(region->start) : NULL;
    if (range) {
        before = MIN(before, region->start - range->facts.start);
        after = MIN(after, range->facts.end - MIN(region->end, range->facts.end));
    }
    int64_t offsets[] = {-before, region_size(region)}, lengths[] = {before, after};
    for (int side = 0; side < 2; side++) {
        unsigned char *known = region->state->guard_bytes[side];
        const void *now = memory_view(region->start + offsets[side], lengths[side], TRUST_NONE);
        if (!now || !memcmp(known, now, lengths[side]))
            continue;
        memcpy(known, now, lengths[side]);
        struct journal_snapshot snapshot =
            snapshot_of(region, PART_NEARBY, offsets[side], lengths[side], current_marks(region));
        snapshot.digest = digest_bytes(known, lengths[side], 0);
        snapshot.data = evidence_keep_copy(known, lengths[side], BUDGET_CONTEXT);
        evidence_write(&snapshot);
    }
}

struct window_state *window_state_of(struct allocation *region) {
    if (region->state)
        return region->state;
    size_t most_hot = region_size(region) > SMALL ? HOT_CHUNKS : 0;
    struct window_state *state = region->state =
        cached_calloc(1, sizeof *state + most_hot * sizeof *state->hot);
    state->digests = cached_calloc(region_size(region) / DIGEST_BLOCK + 1, sizeof *state->digests);
    state->seen = cached_calloc(region_chunks(region), sizeof *state->seen);
    if (region->memory >= MEMORY_MANAGED)
        state->chunk_digests = cached_calloc(region_chunks(region), sizeof *state->chunk_digests);
    state->starts_as_zeros = region->memory == MEMORY_HOST && region_size(region) > SMALL &&
                             (region->fresh || memory_is_anonymous(region->start, region->end));
    return state;
}

void window_state_forget(struct allocation *region) {
    if (!region->state)
        return;
    cached_free(region->state->digests);
    cached_free(region->state->chunk_digests);
    cached_free(region->state->seen);
    cached_free(region->state);
}
