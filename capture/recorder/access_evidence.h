/* What an origin keeps of a put, a get or an accumulate, to be compared with the target's blocks. */
#ifndef VERBATIM_ACCESS_EVIDENCE_H
#define VERBATIM_ACCESS_EVIDENCE_H

#include "buffer.h"

/* Flags and counters keep their values at every level that takes snapshots. */
enum { ACCESS_WORD = 8 };

/* The budget for a buffer that is longer than that. */
static inline enum budget_kind access_budget(int64_t size) {
    return size <= HEAD_SIZE ? BUDGET_SAMPLES : BUDGET_RMA;
}

/* The digests of the whole blocks that it covers in its target. */
void access_write_aligned(const struct buffer *buffer, unsigned marks);

/* Those of each word in a range. */
void access_write_checksums(const struct buffer *buffer, int64_t start, int64_t length, unsigned marks);

/* For when its bytes are not kept. */
void access_write_sketch(const struct buffer *buffer, unsigned marks);

#endif
