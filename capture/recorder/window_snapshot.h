/* When a target takes a snapshot of the memory that it exposes to its peers, and of how much. */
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

/* A peer may write a window before the call that creates it has returned, and only an earlier reading shows
 * what that found. The first returns a copy of the memory from cached_malloc, or NULL if that is not
 * affordable. The second takes the window's first snapshot, from that copy if there is one. */
unsigned char *window_snapshot_copy_initial(uintptr_t start, int64_t size);
void window_snapshot_take_initial(int64_t window, const unsigned char *copy);

/* Whether to take a snapshot of every window at a call that is made too often for one each time. A call
 * that only polls leaves most of the budgets to those that synchronise, whose snapshots the checker needs. */
bool window_snapshot_afford_all(bool only_polls);

/* Ranks mostly do as their peers do. So an access of this rank's pays for its snapshots, and tells which
 * offsets of its own part of the window are worth reading. */
void window_snapshot_earn(int64_t bytes_moved);
void window_snapshot_expect(int64_t window, int64_t start, int64_t end, const struct call *access);

/* Whether to take a snapshot that a stream will carry out, at a cost in bytes that the host could read. */
bool window_snapshot_afford_later(const struct allocation *region, int64_t cost);

#endif
