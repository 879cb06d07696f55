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
 * the same few tracts changed, most are replaced by glimpses at those tracts. */
enum {
    SLOW_NS = 80000,
    FEW_TRACTS = 4,
    DULL_LOOKS = 16,   /* slow and unsurprising, before the first glimpse */
    GLIMPSES = 64,     /* in a row */
    LOOKS_BETWEEN = 2, /* slow ones, before the next glimpses */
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

static void scan_or_glimpse(const struct allocation *region) {
    struct view *view = region->view;
    if (view->glimpses_left > 0) {
        view->glimpses_left--;
        scan_hot(region, 0, 0);
        return;
    }
    int64_t began = recorder_clock();
    view->surprised = false;
    scan_within_budget(region);
    if (view->surprised || view->hot_count > FEW_TRACTS)
        view->dull_looks = 0;
    else if (recorder_clock() - began > SLOW_NS && ++view->dull_looks == DULL_LOOKS) {
        view->dull_looks -= LOOKS_BETWEEN;
        view->glimpses_left = GLIMPSES;
    }
}

static void look(struct allocation *region, bool whole) {
    struct view *view = view_of(region);
    view->looks++;
    view->boundary = recorder.boundary;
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
