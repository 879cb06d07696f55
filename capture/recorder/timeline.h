/* Work that waits its turn on the program's GPU streams. Its events are written once a stream is
 * seen to have passed it, in an order that the streams could have run in. Nothing here waits. */
#ifndef VERBATIM_TIMELINE_H
#define VERBATIM_TIMELINE_H

#include "device/capture.h"

enum { TIMELINE_SLOTS = 32 };

/* For each stream, how many of its steps are sure to be over. */
struct timeline_clock {
    int64_t over[TIMELINE_SLOTS];
};

struct step {
    /* The last capture before its work, and the last after. Either may be NULL. */
    struct capture *marks[2];
    bool waits_for_peers;
    /* Writes its entry, or its exit and frees it. It is `ordered` if all else that has been written
     * is sure to have come before. */
    void (*write)(struct step *, bool exit, bool ordered);

    struct step *next;
    struct timeline_clock after;
    uint64_t ticket, host_boundaries;
};

/* Whether there is room to follow a stream. */
bool timeline_follows(const struct stream *stream);
void timeline_add(const struct stream *stream, struct step *step);

/* Writes what the streams have got past. */
void timeline_collect(void);
bool timeline_has_unwritten(void);

#endif
