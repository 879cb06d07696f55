/* Reads the memory that a window exposes, and writes how it has changed. window_snapshot.c decides what to
 * read.
 *
 * A region is one exposed allocation. It is divided into chunks, and those into digest blocks. A scan
 * compares each block's digest with the last one, writes the blocks that changed, and writes the range
 * that it covered. A chunk or block is hot if it changed recently or is expected to, and hot ones are read
 * at every snapshot. The rest of a large region is read by a sweep, which goes round the region as fast as
 * a budget allows. */
#ifndef VERBATIM_WINDOW_SCAN_H
#define VERBATIM_WINDOW_SCAN_H

#include "allocation.h"
#include "own_accesses.h"

enum {
    CHUNK = 64 << 10,  /* the unit in which a snapshot covers memory */
    SMALL = 256 << 10, /* a region of up to this size is always read whole */
    HOT_CHUNKS = 128,
};

struct hot_chunk {
    int64_t chunk;
    uint64_t changed_at; /* the number of the snapshot */
    /* A bit for each block that is hot, and for each that has changed or was expected to since
     * `cooled_at`. */
    uint64_t blocks, recent_blocks;
};

/* What the target last saw of a region. Snapshots are numbered, and the fields that end in _at hold such
 * numbers, except `read_at`, which is a time. */
struct window_state {
    uint64_t *digests;                            /* of each block; 0 stands for a block of zeros */
    uint64_t *chunk_digests;                      /* the same for each chunk, in GPU memory */
    bool starts_as_zeros;                         /* so untouched pages need not be read */
    bool *seen;                                   /* for each chunk, whether it has been read */
    uint64_t snapshots, changed_at, logical_time; /* `logical_time` is that of the last snapshot */
    uint64_t new_block_at;                        /* the last to find a change outside the hot blocks */
    uint64_t cooled_at;                           /* the last at which idle blocks stopped being hot */
    uint64_t earlier_logical_time;                /* that of the snapshot before */
    int64_t sweep_from, bytes_read, read_at;      /* `sweep_from` is the chunk at which the sweep resumes */
    int64_t chunk_cost;                           /* average bytes read for a chunk in the last sweep */
    int hot_count;
    int cold_changes;        /* chunks that changed since the last snapshot without being hot */
    int extra_hot_snapshots; /* added to HOT_SNAPSHOTS when writes are scattered */
    int predictable_snapshots, partial_snapshots_left; /* see scan_on_gpu */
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

/* Makes a range within one chunk hot, so that the next snapshots read it regardless of the budget. Returns
 * a mask of the chunk's blocks that were hot already. */
uint64_t window_state_make_hot(struct window_state *state, int64_t start, int64_t end);

/* Makes a range hot because it has changed. It also counts a change to a chunk that was not hot, and
 * predicts the next chunk to change. */
void window_note_change(const struct allocation *region, int64_t start, int64_t end);

/* Reads `count` chunks, and writes the blocks that changed and the range that was covered. */
void window_scan(const struct allocation *region, int64_t first, int64_t count);

/* The same for the hot blocks of host memory, except in the chunks from `skip_from` up to `skip_to`. */
void window_scan_hot_blocks(const struct allocation *region, int64_t skip_from, int64_t skip_to);

/* The same for the blocks of host memory that overlap a range of bytes. */
void window_scan_bytes(const struct allocation *region, int64_t start, int64_t end);

/* The same for an earlier copy of a region's first `length` bytes, given as bytes or else as the digest of
 * each block. */
void window_scan_copy(struct allocation *region, int64_t length, const unsigned char *bytes,
                      const uint64_t *digests, unsigned marks);

/* Writes the bytes on either side of a region if they changed, since a misplaced put can land just outside
 * the window. */
void window_scan_guard_bytes(const struct allocation *region);

#endif
