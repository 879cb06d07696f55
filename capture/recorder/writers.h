/* Finds other explanations than a stray write for a change to a destination's guard bytes. A mask has a
 * bit for each byte of the guard range. */
#ifndef VERBATIM_WRITERS_H
#define VERBATIM_WRITERS_H

#include "buffer.h"

/* Returns `changed` without the bytes that belong to other destinations, to windows, or to the current
 * call's own outputs. */
uint64_t writers_exclude_known(const struct buffer *buffer, const struct guard_range *range,
                               uint64_t changed);

/* Returns the bytes that may be malloc's header between two blocks, or lie beyond it in another block. */
uint64_t writers_allocator_mask(const struct guard_range *range, const unsigned char *before,
                                const unsigned char *now);

/* Whether something that the recorder cannot see, other than the program's threads, may have written the
 * range. */
bool writers_may_be_hidden(const struct guard_range *range);

#endif
