#include "window_snapshot.h"

#include "../digest.h"
#include "cached_malloc.h"
#include "call.h"
#include "device/device.h"
#include "evidence.h"
#include "safe_copy.h"
#include "transfer.h"
#include "window_scan.h"

enum {
    HOT_SNAPSHOTS = 64, /* how long a chunk stays hot after it changed, unless writes are scattered */
    MAX_HOT_SNAPSHOTS = 8192,
    MAX_UNRELATED = 16, /* regions worth a snapshot at a call that does not concern them */
};

/* A slow snapshot of GPU memory gives a late write the time to land, and so hides it. So once slow
 * snapshots keep finding only the same few chunks changed, partial snapshots of those chunks replace them.
 * The rest is swept when a partial snapshot finds a change, and now and then. */
enum {
    SLOW_NS = 60000,
    FEW_CHUNKS = 4,
    PREDICTABLE_SNAPSHOTS = 12, /* slow, with only hot chunks changed, before the first partial one */
    PARTIAL_SNAPSHOTS = 64,     /* in a row, at most */
};

/* Two seconds of reading to start with, then one percent of the time, at 8 GB/s. */
#define SWEEP_BUDGET (16L << 30)

static struct budget sweeps = {SWEEP_BUDGET, SWEEP_BUDGET, 80000, 0};

/* Half a second of snapshots of every window to start with, then one percent of the time. */
static struct budget all_windows = {4L << 30, 4L << 30, 80000, 0};

/* A tenth of a second for reading large windows a last time, then one percent of the time. */
static struct budget last_sweeps = {1L << 30, 1L << 30, 80000, 0};

/* What accesses and snapshots add to the budgets, in bytes to read and in bytes of sketches. */
enum {
    SWEPT_PER_BYTE_MOVED = 4,
    ALL_WINDOWS_PER_ACCESS = 128 << 10,
    SKETCHES_PER_SNAPSHOT = 32 << 10,
    SKETCHES_PER_ACCESS = 2 << 10,
    MAX_SKETCHES_PER_ACCESS = 8 << 10,
};

static bool has_made_accesses;

void window_snapshot_refill(int64_t bytes_moved) {
    budget_add(&sweeps, SWEPT_PER_BYTE_MOVED * bytes_moved);
    budget_add(&all_windows, ALL_WINDOWS_PER_ACCESS);
    evidence_refill_sketches(MIN(SKETCHES_PER_ACCESS + bytes_moved / 2, MAX_SKETCHES_PER_ACCESS));
}

/* Adds to the sketch budget for one snapshot. A rank that computes in its window changes far more blocks
 * than its peers access. If the rank makes accesses itself, those estimate how many its peers make, so
 * only they pay for sketches that are not urgent. */
static void refill_sketch_budget(void) {
    if (has_made_accesses)
        evidence_refill_urgent_sketches(SKETCHES_PER_SNAPSHOT);
    else
        evidence_refill_sketches(SKETCHES_PER_SNAPSHOT);
}

static bool can_be_all_hot(const struct allocation *region) { return region_chunks(region) <= HOT_CHUNKS; }

/* Whether an access is an update: an accumulate whose result depends on the target's old value. */
static bool is_update(const struct call *access) {
    int64_t applied = access->event.field[FIELD_OPERATOR];
    return applied != OPERATOR_NONE && applied != OPERATOR_NO_OP && applied != OPERATOR_REPLACE;
}

/* Makes the offsets of this rank's access hot in its own region, once sweeps no longer cover everything.
 * To check an update, the checker needs the bytes from just before it, and this rank's accesses predict
 * the place too late for that. So an update counts as a change, and updates at ever new places get whole
 * chunks read. */
static void expect_in(const struct allocation *region, int64_t start, int64_t end,
                      const struct call *access) {
    bool is_on_host = region->memory < MEMORY_MANAGED;
    bool sweeps_cover_all = sweeps.balance > SWEEP_BUDGET / 16;
    const struct buffer *buffers = access->transfer->buffers;
    int64_t bytes_moved = MAX(buffers[SIDE_SEND].size, buffers[SIDE_RECV].size);
    own_accesses_add(&region->state->own_accesses, start, end, is_on_host ? bytes_moved : 0);
    has_made_accesses = true;
    if (!is_on_host || sweeps_cover_all || region_size(region) <= SMALL)
        return;
    for (int64_t at = start; at < MIN(end, start + HOT_CHUNKS * CHUNK); at = (at | (CHUNK - 1)) + 1) {
        int64_t end_in_chunk = MIN(end, (at | (CHUNK - 1)) + 1);
        if (is_update(access) && can_be_all_hot(region))
            window_note_change(region, at, end_in_chunk);
        else
            window_state_make_hot(region->state, at, end_in_chunk);
    }
}

void window_snapshot_expect(int64_t window, int64_t start, int64_t end, const struct call *access) {
    for (size_t i = 0; i < MIN(allocations_rma.count, (size_t)MAX_UNRELATED); i++) {
        const struct allocation *region = allocations_rma.items[i];
        if (region->window == window && region->state && 0 <= start && end <= region_size(region))
            expect_in(region, start, end, access);
    }
}

static bool is_mostly_full(struct budget *budget) { return budget_balance(budget) > budget->limit / 4 * 3; }

bool window_snapshot_afford_all(bool only_polls) {
    enum { REGION_COST = 4 << 10 }; /* bytes beyond SMALL are charged to `sweeps` */
    bool is_affordable = only_polls ? is_mostly_full(&all_windows) && is_mostly_full(&sweeps)
                                    : budget_balance(&all_windows) > 0;
    if (recorder.level != LEVEL_FULL && !is_affordable)
        return false;
    for (size_t i = 0; i < allocations_rma.count; i++)
        all_windows.balance -= MIN(region_size(allocations_rma.items[i]), SMALL) + REGION_COST;
    return true;
}

static bool is_recent(const struct window_state *state, uint64_t snapshot) {
    return state->snapshots - snapshot <= (uint64_t)HOT_SNAPSHOTS + state->extra_hot_snapshots;
}

/* Drops the chunks, and now and then the blocks, that have not changed recently. GPU memory keeps its last
 * few chunks, for partial snapshots. */
static void expire_hot(const struct allocation *region) {
    struct window_state *state = region->state;
    if (region->memory >= MEMORY_MANAGED && state->hot_count <= FEW_CHUNKS)
        return;
    int still_hot = 0;
    for (int i = 0; i < state->hot_count; i++)
        if (is_recent(state, state->hot[i].changed_at))
            state->hot[still_hot++] = state->hot[i];
    state->hot_count = still_hot;
    if (is_recent(state, state->cooled_at))
        return;
    state->cooled_at = state->snapshots;
    for (struct hot_chunk *hot = state->hot; hot < state->hot + still_hot; hot++) {
        hot->blocks = hot->recent_blocks ?: hot->blocks;
        hot->recent_blocks = 0;
    }
}

/* Scans the hot chunks, except those in the range that is about to be swept. */
static void scan_hot(const struct allocation *region, int64_t sweep_start, int64_t sweep_end) {
    struct window_state *state = region->state;
    int64_t chunks[HOT_CHUNKS];
    int count = 0;
    expire_hot(region);
    /* While writes keep to the same blocks, the rest of their chunks is left to the sweeps. */
    bool blocks_suffice = region->memory < MEMORY_MANAGED && !is_recent(state, state->new_block_at);
    if (blocks_suffice)
        return window_scan_hot_blocks(region, sweep_start, sweep_end);
    for (int i = 0; i < state->hot_count; i++)
        if (state->hot[i].chunk < sweep_start || state->hot[i].chunk >= sweep_end)
            chunks[count++] = state->hot[i].chunk;
    for (int first = 0, next; first < count; first = next) {
        for (next = first + 1; next < count && chunks[next] == chunks[next - 1] + 1; next++)
            ;
        window_scan(region, chunks[first], next - first);
    }
}

/* Scans the hot chunks, and continues the sweep for as many chunks as the budget allows. */
static void scan_within_budget(const struct allocation *region) {
    struct window_state *state = region->state;
    int64_t chunks = region_chunks(region),
            affordable = MAX(budget_balance(&sweeps), 0) / (state->chunk_cost ?: CHUNK);
    int64_t start = affordable >= chunks ? 0 : state->sweep_from;
    int64_t count = MIN(affordable, chunks - start);
    state->sweep_from = (start + count) % chunks;
    scan_hot(region, start, start + count);
    state->bytes_read = 0;
    window_scan(region, start, count);
    sweeps.balance -= state->bytes_read;
    if (count > 0)
        state->chunk_cost = state->bytes_read / count;
}

/* Scans only the hot chunks of GPU memory. Returns whether it found a change. */
static bool take_partial(const struct allocation *region) {
    struct window_state *state = region->state;
    struct device_slice slices[FEW_CHUNKS];
    for (int i = 0; i < state->hot_count; i++) {
        uintptr_t start = region->start + state->hot[i].chunk * CHUNK;
        slices[i] = (struct device_slice){start, MIN(start + CHUNK, region->end), NULL};
    }
    if (state->hot_count > 1)
        device_gather(slices, state->hot_count); /* one wait serves them all */
    scan_hot(region, 0, 0);
    return state->changed_at == state->snapshots;
}

static void scan_on_gpu(const struct allocation *region) {
    struct window_state *state = region->state;
    bool changed_on_entry = recorder.at_exit && state->changed_at + 1 == state->snapshots;
    if (state->partial_snapshots_left > 0 && state->hot_count <= FEW_CHUNKS && !changed_on_entry) {
        state->partial_snapshots_left--;
        if ((!recorder.at_exit && device_just_read(state->read_at)) || !take_partial(region)) {
            state->read_at = recorder_clock();
            return;
        }
    }
    int64_t began = recorder_clock();
    state->cold_changes = 0;
    scan_within_budget(region);
    state->read_at = recorder_clock();
    bool slow = state->read_at - began > SLOW_NS;
    state->predictable_snapshots =
        state->cold_changes > 0 ? 0 : MIN(state->predictable_snapshots + slow, PREDICTABLE_SNAPSHOTS);
    state->partial_snapshots_left =
        slow && state->predictable_snapshots == PREDICTABLE_SNAPSHOTS ? PARTIAL_SNAPSHOTS : 0;
}

/* Scattered writes keep landing in chunks that are no longer hot, where they are seen too late to be
 * checked. So each snapshot that finds a few such changes keeps chunks hot for longer. Many at once are
 * more likely the program's own stores. */
static void scan_on_host(const struct allocation *region) {
    struct window_state *state = region->state;
    scan_within_budget(region);
    bool looks_scattered = 0 < state->cold_changes && state->cold_changes <= FEW_CHUNKS;
    state->cold_changes = 0;
    if (looks_scattered && can_be_all_hot(region))
        state->extra_hot_snapshots = MIN(state->extra_hot_snapshots + HOT_SNAPSHOTS / 2, MAX_HOT_SNAPSHOTS);
}

static struct window_state *begin_snapshot(struct allocation *region) {
    struct window_state *state = window_state_of(region);
    state->snapshots++;
    state->earlier_logical_time = state->logical_time;
    state->logical_time = recorder.logical_time;
    return state;
}

static void scan_expected_accesses(struct allocation *region) {
    for (int i = 0; region->state && i < OWN_ACCESSES; i++) {
        struct own_access *access = &region->state->own_accesses.latest[i];
        bool may_be_accessed = own_access_count_message(access, recorder.at_exit);
        if (!may_be_accessed)
            continue;
        if (region->state->logical_time != recorder.logical_time)
            begin_snapshot(region);
        window_scan_bytes(region, access->start, access->end);
    }
}

static void take_snapshot(struct allocation *region, bool whole) {
    struct window_state *state = begin_snapshot(region);
    device_await_null_stream(region->start);
    if (whole)
        window_scan(region, 0, region_chunks(region));
    else if (region->memory >= MEMORY_MANAGED)
        scan_on_gpu(region);
    else
        scan_on_host(region);
    if (evidence_keeps_bytes(BUDGET_CONTEXT) && state->partial_snapshots_left == 0)
        window_scan_guard_bytes(region);
}

/* Charges the read budget for a snapshot of a region that the call does not concern, if that is cheap. */
static bool affords_unrelated(const struct allocation *region) {
    int64_t size = region_size(region);
    if (region->memory >= MEMORY_MANAGED)
        return size <= SMALL && evidence_afford_read(device_read_cost(size, region->memory), false);
    return size <= 4 * SMALL && evidence_afford_read(size + 4 * DIGEST_BLOCK, false);
}

/* Whether to read a long-lived region whole as it is freed. That is the last chance to see accesses that
 * no sweep has reached. */
static bool affords_last_sweep(const struct allocation *region) {
    enum kind kind = recorder_outer_call ? recorder_outer_call->operation->kind : KIND_LIMIT;
    bool is_last = kind == KIND_FREE_WINDOW || kind == KIND_DETACH || kind == KIND_FINALIZE;
    bool is_long_lived = region->state && region->state->snapshots > HOT_SNAPSHOTS;
    if (!is_last || !is_long_lived)
        return false;
    int64_t cost = can_be_all_hot(region) ? 0 : region_size(region);
    if (budget_balance(&last_sweeps) < cost)
        return false;
    last_sweeps.balance -= cost;
    return true;
}

void window_snapshot_take(int64_t window) {
    if (recorder.level == LEVEL_NONE || (window == NO_WINDOW && allocations_rma.count > MAX_UNRELATED))
        return;
    if (window == EXPECTED_ACCESSES)
        own_accesses_await_message = false;
    else if (window != NO_WINDOW)
        refill_sketch_budget();
    for (size_t i = 0; i < allocations_rma.count; i++) {
        struct allocation *region = allocations_rma.items[i];
        if (region->state && region->state->logical_time == recorder.logical_time)
            continue;
        if (window == EVERY_WINDOW || window == region->window)
            take_snapshot(region, recorder.level == LEVEL_FULL || region_size(region) <= SMALL ||
                                      affords_last_sweep(region));
        else if (allocations_rma.count <= MAX_UNRELATED && affords_unrelated(region))
            take_snapshot(region, true);
        else if (window == EXPECTED_ACCESSES)
            scan_expected_accesses(region);
    }
}

unsigned char *window_snapshot_copy_initial(uintptr_t start, int64_t size) {
    bool is_affordable = 0 < size && size <= HOT_CHUNKS * CHUNK && is_mostly_full(&sweeps);
    if (recorder.level == LEVEL_NONE || !is_affordable)
        return NULL;
    device_refresh();
    if (device_memory_at(start) != MEMORY_HOST || device_work_may_write(MEMORY_HOST))
        return NULL;
    sweeps.balance -= 2 * size;
    unsigned char *copy = cached_malloc(size);
    if ((int64_t)safe_copy(copy, start, size) == size)
        return copy;
    cached_free(copy);
    return NULL;
}

void window_snapshot_take_initial(int64_t window, const unsigned char *copy) {
    for (size_t i = 0; copy && i < allocations_rma.count; i++) {
        struct allocation *region = allocations_rma.items[i];
        if (region->window == window)
            window_scan_copy(region, region_size(region), copy, NULL,
                             MARK_INITIAL | (recorder.hidden_writers ? MARK_CONTESTED : 0));
    }
    window_snapshot_take(window);
}

bool window_snapshot_afford_later(const struct allocation *region, int64_t cost) {
    if (recorder.level == LEVEL_FULL || region_size(region) <= SMALL)
        return true;
    if (budget_balance(&sweeps) < cost)
        return false;
    sweeps.balance -= cost;
    return true;
}
