/* The target offsets of this rank's latest one-sided accesses. Ranks mostly do as their peers do, so peers
 * are likeliest to access the same offsets in this rank's part of the window. */
#ifndef VERBATIM_OWN_ACCESSES_H
#define VERBATIM_OWN_ACCESSES_H

#include <stdbool.h>
#include <stdint.h>

enum { OWN_ACCESSES = 8 };

struct own_accesses {
    struct own_access {
        int64_t start, end;
        /* At how many more receives and sends to read these bytes. A receive may tell this rank of a
         * peer's access, and a send may let the peer make its next one. */
        int receives_left, sends_left;
    } latest[OWN_ACCESSES];
    unsigned count; /* of all accesses that were not repeats */
};

/* Set while any access has receives or sends left. Code that clears it must then call
 * own_access_count_message for each access, which sets it again if necessary. */
extern bool own_accesses_await_message;

void own_accesses_add(struct own_accesses *accesses, int64_t start, int64_t end, int64_t bytes_moved);

/* Counts a message against an access. Returns whether to read the access's bytes at this message. */
bool own_access_count_message(struct own_access *access, bool is_receive);

/* Whether any of the accesses overlaps a range. */
bool own_accesses_touch(const struct own_accesses *accesses, int64_t start, int64_t end);

#endif
