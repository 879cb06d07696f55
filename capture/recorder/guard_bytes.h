/* The guard bytes of a destination: those on either side of it and in its gaps, which the library must leave
 * alone. */
#ifndef VERBATIM_GUARD_BYTES_H
#define VERBATIM_GUARD_BYTES_H

#include "memory.h"

struct buffer;

struct guard_range {
    uintptr_t start;
    int length;
    bool leads; /* the payload follows it, rather than it the payload */
    unsigned char bytes[HEAD_SIZE];
};

struct guard_bytes {
    int count;
    bool has_gaps, has_room, has_lost_ranges;
    uint64_t boundary;
    struct guard_range *ranges; /* at its ends, and then in its gaps */
    struct room *room;
};

/* These bytes share their pages with the destination, so each function takes the trust in that. */
void guard_bytes_begin(struct buffer *buffer, enum trust trust);

/* At an entry, remembers the bytes. At the exit that follows, writes what changed. */
void guard_bytes_watch(struct buffer *buffer, enum trust trust);

/* Writes what changed just past the end of a short message. */
void guard_bytes_end(struct buffer *buffer, int64_t received, enum trust trust);

void guard_bytes_release(struct guard_bytes *guards);

#endif
