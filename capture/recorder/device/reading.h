/* The evidence of one buffer, which a kernel takes in one pass on the program's stream: digests, the sketch
 * and the samples of a reduction, and the bytes if they are affordable. It goes to a record in pinned memory.
 */
#ifndef VERBATIM_DEVICE_READING_H
#define VERBATIM_DEVICE_READING_H

#include "../evidence.h"
#include "reading_request.h"

struct gpu;

struct reading {
    /* What to read: so many segments of one length, each following the last. */
    uintptr_t start;
    int64_t length, segments, first_segment;
    enum side side;
    int64_t fold_rank; /* as in struct buffer */

    /* A reduction has one segment, which is cut into shares if it is the source of a reduce-scatter. */
    struct layout *type;
    enum operator operator;
    int64_t shares, all_shares; /* in this buffer, and in an operand */
    uint64_t seed;

    /* The earlier reading that this one repeats, to see if the buffer has changed; or NULL. */
    const struct reading *repeats;
    bool is_factor; /* its bytes are needed, whatever the budget */

    /* The plan, and what it last gave. */
    enum { READ_BY_NOBODY, READ_BY_KERNEL, READ_BY_COPY } means;
    int pass_count;
    struct reading_request passes[2]; /* the first has the digests and the bytes, the last the sketch */
    int64_t per_sketch_segment, sketch_segments; /* in bytes, and in a share */
    bool has_digest;
    uint64_t digest;
};

/* Lays its results out from an offset in a record, and returns where they end. It keeps at most so many
 * bytes. Only a kernel can write to a record that a graph has claimed. */
int64_t reading_plan(struct reading *reading, struct gpu *gpu, int64_t at, int64_t most_bytes, bool in_graph);

/* One of the two addresses is 0. It needs a visit, and no lock. */
void reading_enqueue(struct reading *reading, struct gpu *gpu, void *stream, unsigned char *record,
                     struct graph_cell *cell);

/* Writes its snapshots at the current boundary. The record is NULL if there is nothing to show. */
void reading_write(struct reading *reading, const unsigned char *record, int64_t owner);

#endif
