/* The guard bytes of a destination, or of a source that is passed as one: those on either side of it and in
 * its datatype's gaps, which the library must not write. They are copied at a call's entry and compared at
 * its exit. A change that no other known writer explains is written as a snapshot. */
#ifndef VERBATIM_GUARD_BYTES_H
#define VERBATIM_GUARD_BYTES_H

#include "memory.h"

struct buffer;

struct guard_range {
    unsigned char bytes[HEAD_SIZE];
    uintptr_t start;
    int length;
    bool precedes_payload; /* otherwise it follows bytes of the payload */
};

struct guard_bytes {
    int count;
    /* `has_initial_copy` says that `room` is valid, and `has_lost_ranges` that a range could not be read. */
    bool has_gaps, has_initial_copy, has_lost_ranges;
    uint64_t logical_time;      /* at which the ranges were last read */
    struct guard_range *ranges; /* at the destination's ends, and then in its gaps */
    struct room *room;
};

/* Guard bytes share their pages with the destination, so `trust` in these functions is the destination's. */
void guard_bytes_begin(struct buffer *buffer, enum trust trust);

/* At an entry, this copies the guard bytes. At the exit that follows, it writes those that changed. */
void guard_bytes_watch(struct buffer *buffer, enum trust trust);

/* Writes what changed just past the end of a short message. */
void guard_bytes_end(struct buffer *buffer, int64_t received, enum trust trust);

void guard_bytes_release(struct guard_bytes *guards);

#endif
