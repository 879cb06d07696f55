/* Finds the call in which the data of a pending receive or get begins to arrive, by watching the first
 * bytes of its destination. Wrong bytes that are there as that call returns cannot have been stored by the
 * program. */
#ifndef VERBATIM_ARRIVAL_H
#define VERBATIM_ARRIVAL_H

#include "buffer.h"

struct arrival_watch {
    uintptr_t start;
    int64_t size;          /* of the bytes that are watched; 0 once they have changed */
    uint64_t logical_time; /* at which they were last read */
    uint64_t checksum;
};

/* Starts watching a destination whose operation has just begun. */
void arrival_await(struct arrival_watch *watch, const struct buffer *destination);

/* Returns true, at most once, if the watched bytes changed inside the call that is returning. The
 * destination's next reading then gets MARK_WATCHED. */
bool arrival_notice(struct arrival_watch *watch, struct buffer *destination);

#endif
