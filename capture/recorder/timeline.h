/* Records calls that are enqueued on GPU streams. Nothing here waits for the GPU.
 *
 * 1. timeline_add queues a step for each call, with a vector clock of the steps that must come before it.
 * 2. The program's stream and event synchronisations update the vector clocks.
 * 3. timeline_collect writes the entry and exit of each step that its stream has passed, in an order that
 *    the streams could have run in. */
#ifndef VERBATIM_TIMELINE_H
#define VERBATIM_TIMELINE_H

#include "device/readback.h"

enum { TIMELINE_SLOTS = 32 };

/* A vector clock: for each stream, how many of its steps are sure to have finished. */
struct timeline_clock {
    int64_t over[TIMELINE_SLOTS];
};

/* One enqueued call. */
struct step {
    /* The last readback on the stream before the call's work, and the last after it. They show how far the
     * stream has got. Either may be NULL. */
    struct readback *marks[2];
    bool waits_for_peers;
    /* Writes the step's entry, or writes its exit and frees it. `ordered` says that everything written so
     * far is sure to have come before. */
    void (*write)(struct step *, bool exit, bool ordered);

    struct step *next;
    struct timeline_clock after;
    uint64_t ticket, host_ticks; /* its order of addition, and the host's ticks until then */
};

/* Finds or assigns a slot for a stream. Returns false if none is free. */
bool timeline_follows(const struct stream *stream);
void timeline_add(const struct stream *stream, struct step *step);

/* Writes the entries and exits that the streams have passed. */
void timeline_collect(void);
bool timeline_has_unwritten(void);

#endif
