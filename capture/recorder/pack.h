/* Reads a segment's bytes in packed order, the order in which they are sent. A run is a contiguous range
 * of memory. */
#ifndef VERBATIM_PACK_H
#define VERBATIM_PACK_H

#include "layout.h"
#include "recoverable_copy.h"

enum { PACK_PIECE = 64 << 10 };

/* Returns false to end the walk. Runs of x87 numbers are `extended`. */
typedef bool pack_visitor(void *context, struct runs runs, bool extended);

/* Visits the runs of memory that hold `length` packed bytes from `start`. */
bool pack_walk(const struct segment *segment, int64_t start, int64_t length, pack_visitor *visit,
               void *context);

typedef void pack_sink(void *context, const void *bytes, int64_t length);

/* Passes the packed bytes to the sink in pieces of PACK_PIECE, of which the last may be shorter. Returns
 * false if some could not be read. */
bool pack_read(const struct segment *segment, int64_t start, int64_t length, enum trust trust,
               pack_sink *sink, void *context);

/* The digest that the bytes would have at `offset` in a payload. */
bool pack_digest(const struct segment *segment, int64_t start, int64_t length, int64_t offset,
                 enum trust trust, uint64_t *digest);

/* Computes the digest of each block of a segment's first `length` bytes. The block size is a power of two:
 * at least DIGEST_BLOCK, or for GPU memory at least PACK_PIECE. */
bool pack_digest_blocks(const struct segment *segment, int64_t length, int64_t block_size, enum trust trust,
                        uint64_t *digests);

#endif
