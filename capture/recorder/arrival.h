/* Tells in which call a pending receive's or get's data begins to arrive, from the first bytes of its
 * destination. Wrong bytes that are there as that call returns cannot be a store of the program's. */
#ifndef VERBATIM_ARRIVAL_H
#define VERBATIM_ARRIVAL_H

#include "buffer.h"

struct arrival_watch {
    uintptr_t start;
    int64_t size;      /* of the bytes that are watched; 0 once they have changed */
    uint64_t boundary; /* at which they were last read */
    uint64_t checksum;
};

/* Takes a destination whose operation has just begun. */
void arrival_await(struct arrival_watch *watch, const struct buffer *destination);

/* Returns true once, if the call that is returning has changed the bytes. The destination's next reading is
 * then marked as watched. */
bool arrival_notice(struct arrival_watch *watch, struct buffer *destination);

#endif
