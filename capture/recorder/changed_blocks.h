/* What a window snapshot keeps of the blocks that have changed. */
#ifndef VERBATIM_CHANGED_BLOCKS_H
#define VERBATIM_CHANGED_BLOCKS_H

#include "allocation.h"

enum { CHANGED_BLOCKS_MAX = 64 };

/* A run of adjacent changed blocks within one chunk of a region. */
struct changed_blocks {
    const struct allocation *region;
    int64_t offset, length;
    const unsigned char *bytes; /* NULL if only their digests were taken */
    const uint64_t *digests, *earlier_digests;
    bool is_first_snapshot; /* the region is large, and this chunk has not been read before */
    unsigned marks;
};

void changed_blocks_write(const struct changed_blocks *changed);

#endif
