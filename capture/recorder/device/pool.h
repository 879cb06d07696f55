/* The pinned memory and the events that captures borrow. It knows no vendor. */
#ifndef VERBATIM_DEVICE_POOL_H
#define VERBATIM_DEVICE_POOL_H

#include "../recorder.h"

enum { POOL_BYTES = 32 << 20, POOL_EVENTS = 1 << 12 };

struct loan {
    struct loan *previous, *next;
    unsigned char *start, *end;
};

struct pool {
    /* A ring in order of address. The first is empty, and marks where the memory starts. */
    struct loan first, *latest;
    size_t lent;                   /* bytes */
    size_t borrowers, event_count; /* each borrower has one event, and these are spare */
    void *events[POOL_EVENTS];
};

void pool_start(struct pool *pool, unsigned char *memory);

/* Returns false if there is no room. */
bool pool_lend(struct pool *pool, struct loan *loan, size_t length);
void pool_take_back(struct pool *pool, struct loan *loan);

#endif
