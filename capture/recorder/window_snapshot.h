/* Decides when a target takes a snapshot of its windows, and how much it reads. window_scan.h defines the
 * terms.
 *
 * 1. A small region is read whole, and so is any region at the level "full".
 * 2. Of a large region, a snapshot reads the hot chunks, and continues the sweep as far as the budget
 *    allows.
 * 3. A long-lived region is read whole once more as it is freed, if a separate budget allows. */
#ifndef VERBATIM_WINDOW_SNAPSHOT_H
#define VERBATIM_WINDOW_SNAPSHOT_H

#include "allocation.h"

struct call;

enum {
    NO_WINDOW = 0,
    EVERY_WINDOW = -1,
    EXPECTED_ACCESSES = -2, /* only where peers are likely to access, as a send begins or a receive ends */
};

/* Takes a snapshot of one window or of all, and of the others too if that is cheap. */
void window_snapshot_take(int64_t window);

/* A peer may write a window before the call that creates it has returned, so the initial contents must be
 * read before that call. The first function returns a copy of them from cached_malloc, or NULL if that
 * costs too much. The second takes the window's first snapshot, after one from that copy if there is one. */
unsigned char *window_snapshot_copy_initial(uintptr_t start, int64_t size);
void window_snapshot_take_initial(int64_t window, const unsigned char *copy);

/* Whether the budget allows a snapshot of every window, at a call that is too frequent to get one each
 * time. If so, the budget is charged. A call that only polls leaves most of the budgets to calls that
 * synchronise, whose snapshots the checker needs. */
bool window_snapshot_afford_all(bool only_polls);

/* Ranks mostly do as their peers do, so this rank's own accesses predict those to its window. The first
 * function adds to the snapshot budgets for an access. The second notes which offsets of this rank's
 * window are worth reading. */
void window_snapshot_refill(int64_t bytes_moved);
void window_snapshot_expect(int64_t window, int64_t start, int64_t end, const struct call *access);

/* Whether the budget allows a snapshot that a GPU stream will take later. If so, it is charged `cost`,
 * which is in bytes that the host could read in the same time. */
bool window_snapshot_afford_later(const struct allocation *region, int64_t cost);

#endif
