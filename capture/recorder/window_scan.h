/* What the target last saw of exposed memory, and the snapshots of how that has changed. */
#ifndef VERBATIM_WINDOW_SCAN_H
#define VERBATIM_WINDOW_SCAN_H

#include "allocation.h"
#include "own_accesses.h"

enum {
    CHUNK = 64 << 10,  /* the unit in which a snapshot covers memory */
    SMALL = 256 << 10, /* always read whole */
    HOT_CHUNKS = 128,
};

struct hot_chunk {
    int64_t chunk;
    uint64_t changed_at;
    /* A bit for each block that is hot, and for each that has changed or was expected to since `cooled_at`.
     */
    uint64_t blocks, lately;
};

struct window_state {
    uint64_t *digests;       /* of each block; 0 stands for a block of zeros */
    uint64_t *chunk_digests; /* the same for each chunk, in GPU memory */
    bool starts_as_zeros;
    bool *seen;                               /* for each chunk */
    uint64_t snapshots, changed_at, boundary; /* `changed_at` counts snapshots */
    uint64_t new_block_at;                    /* the last to find a change outside the hot blocks */
    uint64_t cooled_at;                       /* the last at which blocks went cold */
    uint64_t earlier_boundary;                /* that of the snapshot before */
    int64_t sweep_from, bytes_read, read_at;
    int64_t chunk_cost; /* on average, in the last sweep */
    int hot_count;
    int surprises;      /* chunks that changed since the last snapshot, although they were not hot */
    int hot_for_longer; /* snapshots, since writes are scattered */
    int unsurprising_snapshots, partial_snapshots_left;
    struct own_accesses own_accesses;
    unsigned char guard_bytes[2][HEAD_SIZE];
    struct hot_chunk hot[]; /* in the order of their addresses; a SMALL region has none */
};

static inline int64_t region_size(const struct allocation *region) { return region->end - region->start; }
static inline int64_t region_chunks(const struct allocation *region) {
    return (region_size(region) + CHUNK - 1) / CHUNK;
}

struct window_state *window_state_of(struct allocation *region);
void window_state_forget(struct allocation *region);

/* Has the next snapshots read some bytes within one chunk, whatever they can afford. Returns what of that
 * chunk was hot already, which is no block if none was. */
uint64_t window_state_make_hot(struct window_state *state, int64_t start, int64_t end);

/* The same for bytes that have changed. It also notes whether that was a surprise, and where changes are
 * heading. */
void window_note_change(const struct allocation *region, int64_t start, int64_t end);

/* Reads chunks, and writes what has changed in them and that they were covered. */
void window_scan(const struct allocation *region, int64_t first, int64_t count);

/* The same for the hot blocks of host memory, except in the chunks from `skip_from` up to `skip_to`. */
void window_scan_hot_blocks(const struct allocation *region, int64_t skip_from, int64_t skip_to);

/* The same for the blocks of host memory that hold some bytes. */
void window_scan_bytes(const struct allocation *region, int64_t start, int64_t end);

/* The same for all of a region as it was earlier, given its bytes or else the digest of each block. */
void window_scan_copy(struct allocation *region, int64_t length, const unsigned char *bytes,
                      const uint64_t *digests, unsigned marks);

/* A put that is shifted can land just outside the window. */
void window_scan_guard_bytes(const struct allocation *region);

#endif
