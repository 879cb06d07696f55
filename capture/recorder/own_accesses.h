/* The offsets that a rank's latest one-sided accesses had in their targets. Ranks mostly do as their peers
 * do, so the same offsets of its own part of the window are the likeliest to be accessed. */
#ifndef VERBATIM_OWN_ACCESSES_H
#define VERBATIM_OWN_ACCESSES_H

#include <stdbool.h>
#include <stdint.h>

enum { OWN_ACCESSES = 8 };

struct own_accesses {
    struct own_access {
        int64_t start, end;
        /* A receive may tell of a peer's access there, and a send may let the peer make its next. */
        int receives_left, sends_left;
    } latest[OWN_ACCESSES];
    unsigned count; /* of all that were not repeats */
};

/* Set while an access has receives or sends left. Whoever clears it goes on to call own_access_count_message
 * for each. */
extern bool own_accesses_await_message;

void own_accesses_add(struct own_accesses *accesses, int64_t start, int64_t end, int64_t bytes_moved);

/* Counts a message, and returns whether that may be about a peer's access to the same bytes. */
bool own_access_count_message(struct own_access *access, bool is_receive);

/* Whether one of them touched any of some bytes. */
bool own_accesses_touch(const struct own_accesses *accesses, int64_t start, int64_t end);

#endif
