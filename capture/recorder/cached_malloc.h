/* An allocator for the objects that a program causes many of: calls, transfers, allocations and datatypes.
 * A freed block is reused for the next request of its size, so a loop soon stops calling malloc. */
#ifndef VERBATIM_CACHED_MALLOC_H
#define VERBATIM_CACHED_MALLOC_H

#include "recorder.h"

/* These fail the recorder if there is no memory. */
void *cached_malloc(size_t size);
void *cached_calloc(size_t count, size_t size);

void cached_free_block(void *memory);

static inline void cached_free(void *memory) {
    if (memory)
        cached_free_block(memory);
}

#endif
