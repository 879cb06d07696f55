#include "look.h"

#include <stdlib.h>
#include <string.h>

#include "../digest.h"
#include "evidence.h"

enum {
    TRACT = 64 << 10, /* the unit in which a look covers memory */
    HOT_TRACTS = 128,
    TRACTS_PER_SURVEY = 256,
    HOT_LOOKS = 64,    /* how long a tract stays hot after it changed */
    SMALL = 256 << 10, /* always looked at whole */
    MAX_GLANCES = 16,  /* regions worth a look at a call that does not concern them */
};

/* Two seconds of reading to start with, then one percent of the time, at 8 GB/s. */
#define SWEEP_CREDIT (16L << 30)

struct hot_tract {
    int64_t tract;
    uint64_t changed_at;
};

struct view {
    uint64_t *digests; /* of each block; 0 stands for a block of zeros */
    bool starts_as_zeros;
    bool *seen; /* for each tract */
    uint64_t looks, boundary;
    int64_t sweep_from, bytes_read;
    int64_t tract_cost; /* on average, in the last sweep */
    int hot_count;
    struct hot_tract hot[HOT_TRACTS];
    unsigned char margins[2][HEAD_SIZE];
};

static struct credit sweeps = {SWEEP_CREDIT, SWEEP_CREDIT, 80000, 0};

static int64_t size_of(const struct allocation *region) { return region->end - region->start; }
static int64_t tracts_of(const struct allocation *region) { return (size_of(region) + TRACT - 1) / TRACT; }

static struct journal_snapshot snapshot_of(const struct allocation *region, enum part part, int64_t offset,
                                           int64_t length) {
    return (struct journal_snapshot){
        .owner = region->id,
        .side = SIDE_EXPOSED,
        .part = part,
        .offset = offset,
        .length = length,
        .data = NO_DATA,
        .marks = recorder_program_has_threads() || recorder.hidden_writers ? MARK_CONTESTED : 0};
}

/* Peers may be writing, so the digests that are kept must be those of the copy that is kept. */
static void write_changed(const struct allocation *region, int64_t offset, int64_t length) {
    static unsigned char copy[TRACT];
    memcpy(copy, (const char *)region->start + offset, length);
    struct journal_snapshot snapshot = snapshot_of(region, PART_CHANGED, offset, length);
    uint64_t *digests = region->view->digests + offset / DIGEST_BLOCK;
    int64_t blocks = 0;
    for (int64_t at = 0; at < length; at += DIGEST_BLOCK)
        snapshot.digest += digests[blocks++] =
            digest_bytes(copy + at, MIN(length - at, DIGEST_BLOCK), offset + at);
    snapshot.data = evidence_keep_copy(copy, length, PURSE_EXPOSED);
    if (snapshot.data == NO_DATA) {
        snapshot.part = PART_CHANGED_DIGESTS;
        snapshot.data = evidence_keep_copy(digests, 8 * blocks, PURSE_WORDS);
    }
    evidence_write(&snapshot);
}

/* Which pages of the stretch being scanned are untouched. Reading one in shared memory would
 * allocate it, and a job may have a window far larger than it uses. */
static struct {
    bool known;
    uintptr_t first_page;
    unsigned char pages[TRACTS_PER_SURVEY * TRACT / MEMORY_PAGE + 1];
} survey;

static bool is_untouched(uintptr_t address) {
    return survey.known && !(survey.pages[address / MEMORY_PAGE - survey.first_page] & 1);
}

static void take_survey(const struct allocation *region, int64_t offset, int64_t length) {
    survey.first_page = (region->start + offset) / MEMORY_PAGE;
    survey.known =
        region->view->starts_as_zeros &&
        memory_touched_pages(region->start + offset, MIN(length, TRACTS_PER_SURVEY * TRACT), survey.pages);
}

static bool block_changed(const struct allocation *region, int64_t offset) {
    int64_t length = MIN(size_of(region) - offset, DIGEST_BLOCK);
    if (is_untouched(region->start + offset) && is_untouched(region->start + offset + length - 1))
        return false;
    uint64_t digest = digest_bytes((const char *)region->start + offset, length, offset);
    uint64_t *known = &region->view->digests[offset / DIGEST_BLOCK];
    if (!*known)
        *known = digest_zeros(length, offset);
    return digest != *known;
}

static void heat(struct view *view, int64_t tract) {
    int at = 0, coldest = 0;
    for (; at < view->hot_count && view->hot[at].tract != tract; at++)
        if (view->hot[at].changed_at < view->hot[coldest].changed_at)
            coldest = at;
    if (at == view->hot_count)
        at = view->hot_count < HOT_TRACTS ? view->hot_count++ : coldest;
    view->hot[at] = (struct hot_tract){tract, view->looks};
}

static void scan_tract(const struct allocation *region, int64_t tract) {
    struct view *view = region->view;
    int64_t end = MIN((tract + 1) * TRACT, size_of(region));
    bool changed = false, touched = false;
    for (uintptr_t page = (region->start + tract * TRACT) & -MEMORY_PAGE;
         !touched && page < region->start + end; page += MEMORY_PAGE)
        touched = !is_untouched(page);
    view->bytes_read += touched ? TRACT : TRACT / 128;
    for (int64_t at = tract * TRACT; touched && at < end; at += DIGEST_BLOCK) {
        int64_t first = at;
        while (at < end && block_changed(region, at))
            at += DIGEST_BLOCK;
        if (at > first) {
            write_changed(region, first, MIN(at, end) - first);
            changed = true;
        }
    }
    if (changed && view->seen[tract] && size_of(region) > SMALL)
        heat(view, tract);
    view->seen[tract] = true;
}

static void scan(const struct allocation *region, int64_t first, int64_t count) {
    int64_t offset = first * TRACT, length = MIN(count * TRACT, size_of(region) - offset);
    if (length <= 0 || !memory_readable(region->start + offset, length, TRUST_EARLIER))
        return;
    for (int64_t done = 0; done < count; done++) {
        if (done % TRACTS_PER_SURVEY == 0)
            take_survey(region, offset + done * TRACT, length - done * TRACT);
        scan_tract(region, first + done);
    }
    struct journal_snapshot covered = snapshot_of(region, PART_COVERED, offset, length);
    evidence_write(&covered);
}

static int by_tract(const void *a, const void *b) {
    int64_t difference = ((const struct hot_tract *)a)->tract - ((const struct hot_tract *)b)->tract;
    return (difference > 0) - (difference < 0);
}

/* Scans the hot tracts that lie outside a stretch that is about to be swept. */
static void scan_hot(const struct allocation *region, int64_t sweep_start, int64_t sweep_end) {
    struct view *view = region->view;
    int64_t tracts[HOT_TRACTS];
    int count = 0, still_hot = 0;
    qsort(view->hot, view->hot_count, sizeof *view->hot, by_tract);
    for (int i = 0; i < view->hot_count; i++) {
        struct hot_tract hot = view->hot[i];
        if (view->looks - hot.changed_at > HOT_LOOKS)
            continue;
        view->hot[still_hot++] = hot;
        if (hot.tract < sweep_start || hot.tract >= sweep_end)
            tracts[count++] = hot.tract;
    }
    view->hot_count = still_hot;
    for (int first = 0, next; first < count; first = next) {
        for (next = first + 1; next < count && tracts[next] == tracts[next - 1] + 1; next++)
            ;
        scan(region, tracts[first], next - first);
    }
}

static void scan_within_budget(const struct allocation *region) {
    struct view *view = region->view;
    int64_t tracts = tracts_of(region),
            affordable = MAX(credit_balance(&sweeps), 0) / (view->tract_cost ?: TRACT);
    int64_t start = affordable >= tracts ? 0 : view->sweep_from;
    int64_t count = MIN(affordable, tracts - start);
    view->sweep_from = (start + count) % tracts;
    scan_hot(region, start, start + count);
    view->bytes_read = 0;
    scan(region, start, count);
    sweeps.balance -= view->bytes_read;
    if (count > 0)
        view->tract_cost = view->bytes_read / count;
}

/* A put that is shifted can land just outside the window. */
static void look_at_margins(const struct allocation *region) {
    int64_t before = MIN(region->start % MEMORY_PAGE, HEAD_SIZE),
            after = MIN(-region->end % MEMORY_PAGE, HEAD_SIZE);
    int64_t offsets[] = {-before, size_of(region)}, lengths[] = {before, after};
    for (int side = 0; side < 2; side++) {
        uintptr_t start = region->start + offsets[side];
        unsigned char *known = region->view->margins[side];
        if (!memory_readable(start, lengths[side], TRUST_EARLIER) ||
            !memcmp(known, (void *)start, lengths[side]))
            continue;
        memcpy(known, (void *)start, lengths[side]);
        struct journal_snapshot snapshot = snapshot_of(region, PART_NEARBY, offsets[side], lengths[side]);
        snapshot.digest = digest_bytes(known, lengths[side], 0);
        snapshot.data = evidence_keep_copy(known, lengths[side], PURSE_CONTEXT);
        evidence_write(&snapshot);
    }
}

static void look(struct allocation *region, bool whole) {
    if (!region->view) {
        region->view = recorder_allocate(1, sizeof *region->view);
        region->view->digests = recorder_allocate(size_of(region) / DIGEST_BLOCK + 1, sizeof(uint64_t));
        region->view->starts_as_zeros =
            size_of(region) > SMALL && (region->fresh || memory_is_anonymous(region->start, region->end));
        region->view->seen = recorder_allocate(tracts_of(region), sizeof(bool));
    }
    region->view->looks++;
    region->view->boundary = recorder.boundary;
    if (whole)
        scan(region, 0, tracts_of(region));
    else
        scan_within_budget(region);
    if (evidence_keeps_bytes(PURSE_CONTEXT))
        look_at_margins(region);
}

void look_at(int64_t window) {
    if (recorder.level == LEVEL_NONE || (window == LOOK_NO_WINDOW && allocations_exposed.count > MAX_GLANCES))
        return;
    for (size_t i = 0; i < allocations_exposed.count; i++) {
        struct allocation *region = allocations_exposed.items[i];
        if (region->view && region->view->boundary == recorder.boundary)
            continue;
        if (window == LOOK_EVERY_WINDOW || window == region->window)
            look(region, recorder.level == LEVEL_FULL || size_of(region) <= SMALL);
        else if (allocations_exposed.count <= MAX_GLANCES && size_of(region) <= 4 * SMALL &&
                 evidence_afford_read(size_of(region) + 4 * DIGEST_BLOCK, false))
            look(region, true);
    }
}

void look_forget(struct allocation *allocation) {
    if (!allocation->view)
        return;
    free(allocation->view->digests);
    free(allocation->view->seen);
    free(allocation->view);
}
