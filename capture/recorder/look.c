#include "look.h"

#include <stdlib.h>

#include "../digest.h"
#include "device/device.h"
#include "evidence.h"
#include "view.h"

enum {
    HOT_LOOKS = 64,   /* how long a tract stays hot after it changed */
    MAX_GLANCES = 16, /* regions worth a look at a call that does not concern them */
};

/* A slow look at GPU memory gives a late write the time to land. So once slow looks keep finding only
 * the same few tracts changed, they give way to glimpses at those tracts. The rest is swept when a
 * glimpse shows that a write has landed, and now and then. */
enum {
    SLOW_NS = 60000,
    FEW_TRACTS = 4,
    DULL_LOOKS = 12, /* slow and unsurprising, before the first glimpse */
    GLIMPSES = 64,   /* in a row, at most */
};

/* Two seconds of reading to start with, then one percent of the time, at 8 GB/s. */
#define SWEEP_CREDIT (16L << 30)

static struct credit sweeps = {SWEEP_CREDIT, SWEEP_CREDIT, 80000, 0};

static int by_tract(const void *a, const void *b) {
    int64_t difference = ((const struct hot_tract *)a)->tract - ((const struct hot_tract *)b)->tract;
    return (difference > 0) - (difference < 0);
}

static void cool(const struct allocation *region) {
    struct view *view = region->view;
    if (region->memory >= MEMORY_MANAGED && view->hot_count <= FEW_TRACTS)
        return;
    int still_hot = 0;
    for (int i = 0; i < view->hot_count; i++)
        if (view->looks - view->hot[i].changed_at <= HOT_LOOKS)
            view->hot[still_hot++] = view->hot[i];
    view->hot_count = still_hot;
}

/* Scans the hot tracts that lie outside a stretch that is about to be swept. */
static void scan_hot(const struct allocation *region, int64_t sweep_start, int64_t sweep_end) {
    struct view *view = region->view;
    int64_t tracts[HOT_TRACTS];
    int count = 0;
    cool(region);
    qsort(view->hot, view->hot_count, sizeof *view->hot, by_tract);
    for (int i = 0; i < view->hot_count; i++)
        if (view->hot[i].tract < sweep_start || view->hot[i].tract >= sweep_end)
            tracts[count++] = view->hot[i].tract;
    for (int first = 0, next; first < count; first = next) {
        for (next = first + 1; next < count && tracts[next] == tracts[next - 1] + 1; next++)
            ;
        view_scan(region, tracts[first], next - first);
    }
}

static void scan_within_budget(const struct allocation *region) {
    struct view *view = region->view;
    int64_t tracts = region_tracts(region),
            affordable = MAX(credit_balance(&sweeps), 0) / (view->tract_cost ?: TRACT);
    int64_t start = affordable >= tracts ? 0 : view->sweep_from;
    int64_t count = MIN(affordable, tracts - start);
    view->sweep_from = (start + count) % tracts;
    scan_hot(region, start, start + count);
    view->bytes_read = 0;
    view_scan(region, start, count);
    sweeps.balance -= view->bytes_read;
    if (count > 0)
        view->tract_cost = view->bytes_read / count;
}

/* Returns whether it found a change. */
static bool glimpse(const struct allocation *region) {
    struct view *view = region->view;
    struct device_stretch stretches[FEW_TRACTS];
    for (int i = 0; i < view->hot_count; i++) {
        uintptr_t start = region->start + view->hot[i].tract * TRACT;
        stretches[i] = (struct device_stretch){start, MIN(start + TRACT, region->end), NULL};
    }
    if (view->hot_count > 1)
        device_gather(stretches, view->hot_count); /* one wait serves them all */
    scan_hot(region, 0, 0);
    return view->changed_at == view->looks;
}

static void scan_or_glimpse(const struct allocation *region) {
    struct view *view = region->view;
    bool changed_on_entry = recorder.at_exit && view->changed_at + 1 == view->looks;
    if (view->glimpses_left > 0 && view->hot_count <= FEW_TRACTS && !changed_on_entry) {
        view->glimpses_left--;
        if ((!recorder.at_exit && device_just_read(view->read_at)) || !glimpse(region)) {
            view->read_at = recorder_clock();
            return;
        }
    }
    int64_t began = recorder_clock();
    view->surprised = false;
    scan_within_budget(region);
    view->read_at = recorder_clock();
    bool slow = view->read_at - began > SLOW_NS;
    view->dull_looks = view->surprised ? 0 : MIN(view->dull_looks + slow, DULL_LOOKS);
    view->glimpses_left = slow && view->dull_looks == DULL_LOOKS ? GLIMPSES : 0;
}

static void look(struct allocation *region, bool whole) {
    struct view *view = view_of(region);
    view->looks++;
    view->boundary = recorder.boundary;
    device_settle(region->start);
    if (whole)
        view_scan(region, 0, region_tracts(region));
    else if (region->memory >= MEMORY_MANAGED)
        scan_or_glimpse(region);
    else
        scan_within_budget(region);
    if (evidence_keeps_bytes(PURSE_CONTEXT) && view->glimpses_left == 0)
        view_scan_margins(region);
}

static bool affords_glance(const struct allocation *region) {
    int64_t size = region_size(region);
    if (region->memory >= MEMORY_MANAGED)
        return size <= SMALL && evidence_afford_read(device_read_cost(size, region->memory), false);
    return size <= 4 * SMALL && evidence_afford_read(size + 4 * DIGEST_BLOCK, false);
}

void look_at(int64_t window) {
    if (recorder.level == LEVEL_NONE || (window == LOOK_NO_WINDOW && allocations_exposed.count > MAX_GLANCES))
        return;
    for (size_t i = 0; i < allocations_exposed.count; i++) {
        struct allocation *region = allocations_exposed.items[i];
        if (region->view && region->view->boundary == recorder.boundary)
            continue;
        if (window == LOOK_EVERY_WINDOW || window == region->window)
            look(region, recorder.level == LEVEL_FULL || region_size(region) <= SMALL);
        else if (allocations_exposed.count <= MAX_GLANCES && affords_glance(region))
            look(region, true);
    }
}

bool look_afford_later(const struct allocation *region, int64_t cost) {
    if (recorder.level == LEVEL_FULL || region_size(region) <= SMALL)
        return true;
    if (credit_balance(&sweeps) < cost)
        return false;
    sweeps.balance -= cost;
    return true;
}
