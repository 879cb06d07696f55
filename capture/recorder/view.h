/* What the owner last saw of exposed memory, and the snapshots of how that has changed. */
#ifndef VERBATIM_VIEW_H
#define VERBATIM_VIEW_H

#include "allocation.h"

enum {
    TRACT = 64 << 10,  /* the unit in which a look covers memory */
    SMALL = 256 << 10, /* always looked at whole */
    HOT_TRACTS = 128,
};

struct hot_tract {
    int64_t tract;
    uint64_t changed_at;
};

struct view {
    uint64_t *digests;       /* of each block; 0 stands for a block of zeros */
    uint64_t *tract_digests; /* the same for each tract, in GPU memory */
    bool starts_as_zeros;
    bool *seen;                           /* for each tract */
    uint64_t looks, changed_at, boundary; /* `changed_at` counts looks */
    int64_t sweep_from, bytes_read, read_at;
    int64_t tract_cost; /* on average, in the last sweep */
    int hot_count;
    bool surprised; /* a tract that was not hot has changed */
    int dull_looks, glimpses_left;
    struct hot_tract hot[HOT_TRACTS];
    unsigned char margins[2][HEAD_SIZE];
};

static inline int64_t region_size(const struct allocation *region) { return region->end - region->start; }
static inline int64_t region_tracts(const struct allocation *region) {
    return (region_size(region) + TRACT - 1) / TRACT;
}

struct view *view_of(struct allocation *region);
void view_forget(struct allocation *region);

/* Reads tracts, and writes what has changed in them and that they were covered. */
void view_scan(const struct allocation *region, int64_t first, int64_t count);

/* The same for all of a region as it was earlier, given its bytes or else the digest of each block. */
void view_scan_copy(struct allocation *region, int64_t length, const unsigned char *bytes,
                    const uint64_t *digests, unsigned marks);

/* A put that is shifted can land just outside the window. */
void view_scan_margins(const struct allocation *region);

#endif
