/* Who else could have changed the bytes next to a destination during a call. Masks have a bit for
 * each byte of the range. */
#ifndef VERBATIM_WRITERS_H
#define VERBATIM_WRITERS_H

#include "buffer.h"

/* Clears the bits of `changed` for bytes that belong to other destinations, to windows, or to the current
 * call's own outputs. */
uint64_t writers_unknown(const struct buffer *buffer, const struct guard_range *range, uint64_t changed);

/* Bytes at or beyond the header that malloc keeps between two blocks. */
uint64_t writers_allocator(const struct guard_range *range, const unsigned char *before,
                           const unsigned char *now);

/* Whether something that we cannot see may have written since a boundary. */
bool writers_possible(const struct guard_range *range, uint64_t since);

#endif
