/* Turns a buffer into snapshots. */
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

/* A target keeps a digest of each block of its window. The slice of a put that covers whole blocks
 * can be compared with those, and so can the rest if the window ends with it. */
void observe_aligned_bounds(int64_t size, int64_t target_offset, int64_t bounds[3]);

struct segment observe_flat_bytes(uintptr_t address, int64_t length);

/* Reads `length` bytes of a buffer of one segment, or all of a buffer of several. The marks say whether it is
 * the first reading or the last. */
bool observe_take(const struct buffer *buffer, int64_t length, unsigned marks, enum trust trust,
                  struct observation *taken);
void observe_write(const struct buffer *buffer, const struct observation *taken, unsigned marks,
                   enum budget_kind budget);

/* Writes one segment, and returns whether its bytes were kept. */
bool observe_write_segment(const struct buffer *buffer, int64_t index, struct segment segment,
                           const struct observation *taken, unsigned marks, enum budget_kind budget);

/* Takes and writes a part of it, or all; or only takes. They return false if the memory cannot be read. */
bool observe_payload(const struct buffer *buffer, int64_t length, unsigned marks, enum budget_kind budget,
                     enum trust trust, uint64_t *digest);
bool observe_again(const struct buffer *buffer, unsigned marks, enum budget_kind budget, enum trust trust,
                   uint64_t *digest);
bool observe_digest(const struct buffer *buffer, enum trust trust, uint64_t *digest);

void observe_unreadable(const struct buffer *buffer, unsigned marks);

/* Whether a library could lose an offset of its: from its allocation, or in its datatype. */
bool observe_has_offset(const struct buffer *buffer);

/* What it takes to explain a lost offset: heads, and at a call site's first uses, guard bytes. */
void observe_source_context(const struct buffer *buffer, bool new_site);
void observe_destination_context(const struct buffer *buffer, int64_t received);

#endif
