/* The margins and gaps of a destination, which the library must leave alone. */
#ifndef VERBATIM_NEARBY_H
#define VERBATIM_NEARBY_H

#include "memory.h"

struct buffer;

struct patch {
    uintptr_t start;
    int length;
    bool leads; /* the payload follows it, rather than it the payload */
    unsigned char bytes[HEAD_SIZE];
};

struct nearby {
    int count;
    uint64_t boundary;
    struct patch *patches; /* `margins`, unless there are gaps too */
    unsigned char *room;   /* what a receive's buffer held, in case its message is short */
    struct patch margins[2];
};

/* These bytes share their pages with the destination, so each function takes the trust in that. */
void nearby_begin(struct buffer *buffer, enum trust trust);
void nearby_keep_room(struct buffer *buffer, enum trust trust);

/* At an entry, remembers the bytes. At the exit that follows, writes what changed. */
void nearby_watch(struct buffer *buffer, enum trust trust);

/* Writes what changed just past the end of a short message. */
void nearby_end(struct buffer *buffer, int64_t received, enum trust trust);

void nearby_release(struct nearby *nearby);

#endif
