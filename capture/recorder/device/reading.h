/* A reading is the evidence of one buffer, which a kernel takes on the program's stream: its digests, the
 * sketch and the samples of a reduction, and its bytes if the budget allows.
 * 1. reading_plan decides what to take, and lays the results out in a record in pinned memory.
 * 2. reading_enqueue launches the kernel, or a copy where no kernel can read the buffer.
 * 3. Once the stream has run that, reading_write turns the record into snapshots. */
#ifndef VERBATIM_DEVICE_READING_H
#define VERBATIM_DEVICE_READING_H

#include "../evidence.h"
#include "reading_request.h"

struct gpu;

struct reading {
    /* What to read: `segments` adjacent segments of `length` bytes each. */
    uintptr_t start;
    int64_t length, segments, first_segment;
    enum side side;
    int64_t fold_rank; /* as in struct buffer */

    /* A reduction has one segment. The source of a reduce-scatter is cut into shares, one for each rank. */
    struct layout *type;
    enum operator operator;
    int64_t shares, all_shares; /* in this buffer, and in the whole operand */
    uint64_t seed;

    /* The earlier reading that this one repeats, to see if the buffer has changed; or NULL. */
    const struct reading *repeats;
    bool is_factor; /* the scalar of a pre-multiplied sum, whose bytes are always kept */

    /* The plan, and the digest from the last time that it ran. */
    enum { READ_BY_NOBODY, READ_BY_KERNEL, READ_BY_COPY } means;
    int pass_count;
    struct reading_request passes[2]; /* the first has the digests and the bytes, the last the sketch */
    int64_t per_sketch_segment, sketch_segments; /* bytes in a sketch's segment, and segments in a share */
    bool has_digest;
    uint64_t digest;
};

/* Lays the results out from offset `at` of a record, and returns the offset after them. The buffer's bytes
 * are taken only if they are at most `most_bytes`. In a graph the record's address changes at each run, so
 * only a kernel can write to it, and not a copy. */
int64_t reading_plan(struct reading *reading, struct gpu *gpu, int64_t at, int64_t most_bytes, bool in_graph);

/* Either `record` or, in a graph, `cell` is given, and the other is NULL. Call it in a vendor scope; it needs
 * no lock. */
void reading_enqueue(struct reading *reading, struct gpu *gpu, void *stream, unsigned char *record,
                     struct graph_cell *cell);

/* Writes the reading's snapshots to the journal. The record is NULL if the reading has no results. */
void reading_write(struct reading *reading, const unsigned char *record, int64_t owner);

#endif
