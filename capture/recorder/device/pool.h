/* An allocator of pinned memory, and a stock of spare GPU events, for readbacks (readback.h). It makes no
 * GPU calls. */
#ifndef VERBATIM_DEVICE_POOL_H
#define VERBATIM_DEVICE_POOL_H

#include "../recorder.h"

enum { POOL_BYTES = 32 << 20, POOL_EVENTS = 1 << 12 };

struct pool_block {
    struct pool_block *previous, *next;
    unsigned char *start, *end;
};

struct pool {
    /* The blocks in use are a circular list in order of address. `first` is empty, and marks where the
     * memory starts. */
    struct pool_block first, *latest;
    size_t allocated;              /* bytes */
    size_t readbacks, event_count; /* live readbacks, each with one event; and spare events */
    void *events[POOL_EVENTS];
};

void pool_start(struct pool *pool, unsigned char *memory);

/* Returns false if there is no room. */
bool pool_allocate(struct pool *pool, struct pool_block *pool_block, size_t length);
void pool_free(struct pool *pool, struct pool_block *pool_block);

#endif
