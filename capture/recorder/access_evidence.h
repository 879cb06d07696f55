/* What an origin keeps of a put, a get or an accumulate, to be compared with the target's blocks. */
#ifndef VERBATIM_ACCESS_EVIDENCE_H
#define VERBATIM_ACCESS_EVIDENCE_H

#include "buffer.h"

/* An access of up to this many bytes, such as a flag or a counter, keeps its value at every level that
 * takes snapshots. */
enum { ACCESS_WORD = 8 };

/* The budget for an access that is longer than ACCESS_WORD. */
static inline enum budget_kind access_budget(int64_t size) {
    return size <= HEAD_SIZE ? BUDGET_SAMPLES : BUDGET_RMA;
}

/* Writes digests that line up with the target's blocks; see observe_aligned_bounds. */
void access_write_aligned(const struct buffer *buffer, unsigned marks);

/* Writes a checksum for each word in a range of the buffer. */
void access_write_checksums(const struct buffer *buffer, int64_t start, int64_t length, unsigned marks);

/* Writes the sketch of an access whose bytes are not kept: operand sums if it adds, and otherwise
 * checksums. */
void access_write_sketch(const struct buffer *buffer, unsigned marks);

#endif
