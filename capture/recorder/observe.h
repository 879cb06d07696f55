/* Turns a buffer into snapshots, in two stages: observe_take reads it into digests, and observe_write
 * writes those to the journal, with the bytes or a sketch if a budget allows. */
#ifndef VERBATIM_OBSERVE_H
#define VERBATIM_OBSERVE_H

#include "buffer.h"

enum { OBSERVE_BLOCK = 64 << 10 }; /* the smallest block of a payload that gets a snapshot of its own */

static inline struct journal_snapshot observe_snapshot_of(const struct buffer *buffer, enum part part,
                                                          unsigned marks) {
    return (struct journal_snapshot){
        .owner = buffer->owner, .side = buffer->side, .part = part, .marks = marks, .data = NO_DATA};
}

int64_t observe_block_size(int64_t length);

/* Splits an access at the block boundaries of its target, which keeps a digest of each block of its
 * window. The bytes from bounds[0] to bounds[1] are whole blocks, and can be compared with those digests.
 * So can the rest, up to bounds[2], if the window ends there. */
void observe_aligned_bounds(int64_t size, int64_t target_offset, int64_t bounds[3]);

/* A segment of `length` contiguous bytes. */
struct segment observe_flat_bytes(uintptr_t address, int64_t length);

/* Reads `length` bytes of a buffer of one segment, or all of a buffer of several. The marks say whether
 * this is the first reading or the last. Returns false if the memory cannot be read. */
bool observe_take(const struct buffer *buffer, int64_t length, unsigned marks, enum trust trust,
                  struct observation *taken);
void observe_write(const struct buffer *buffer, const struct observation *taken, unsigned marks,
                   enum budget_kind budget);

/* Writes one segment, and returns whether its bytes were kept. */
bool observe_write_segment(const struct buffer *buffer, int64_t index, struct segment segment,
                           const struct observation *taken, unsigned marks, enum budget_kind budget);

/* observe_payload takes and writes the first `length` bytes, observe_again does so for the whole buffer,
 * and observe_digest writes nothing. They return false if the memory cannot be read. */
bool observe_payload(const struct buffer *buffer, int64_t length, unsigned marks, enum budget_kind budget,
                     enum trust trust, uint64_t *digest);
bool observe_again(const struct buffer *buffer, unsigned marks, enum budget_kind budget, enum trust trust,
                   uint64_t *digest);
bool observe_digest(const struct buffer *buffer, enum trust trust, uint64_t *digest);

void observe_unreadable(const struct buffer *buffer, unsigned marks);

/* Whether the buffer may have an offset that a library could lose: from the base of its allocation, or in
 * its datatype. */
bool observe_has_offset(const struct buffer *buffer);

/* These record what the checker needs to explain a lost offset. That is heads, the first HEAD_SIZE bytes
 * at the payload and at each address that a lost offset would lead to; and for a new call site, a source's
 * guard bytes. */
void observe_source_context(const struct buffer *buffer, bool new_site);
void observe_destination_context(const struct buffer *buffer, int64_t received);

#endif
