/* Word sums: the sketch that tells where and how a payload is damaged when its bytes are not kept. */
#ifndef VERBATIM_WORD_SUMS_H
#define VERBATIM_WORD_SUMS_H

#include "buffer.h"

/* Whether a buffer gets word sums. For a short payload they cost too much in proportion, and an access or
 * a reduction has a sketch of its own. */
static inline bool word_sums_wanted(const struct buffer *buffer, int64_t length) {
    enum { SHORT = 256 };
    if (length <= SHORT)
        return false;
    bool is_a_copy = buffer->budget == BUDGET_PAYLOADS && buffer->operator== OPERATOR_NONE;
    return is_a_copy && buffer->began_at > 0 && buffer->memory < MEMORY_MANAGED &&
           recorder.level == LEVEL_AUTO;
}

/* Fills in an observation's blocks, its last word, and its sums if it is to have them, in one reading. */
bool word_sums_take(const struct segment *segment, struct observation *taken);

/* Writes the sums. The caller has set the snapshot's owner, side, segment and marks. */
void word_sums_write(const struct buffer *buffer, const struct observation *taken,
                     struct journal_snapshot snapshot);

#endif
