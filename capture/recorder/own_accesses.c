#include "own_accesses.h"

struct own_access *own_accesses_add(struct own_accesses *accesses, int64_t start, int64_t end) {
    for (struct own_access *access = accesses->latest; access < accesses->latest + OWN_ACCESSES; access++)
        if (access->start == start && access->end == end)
            return access;
    struct own_access *oldest = &accesses->latest[accesses->count++ % OWN_ACCESSES];
    *oldest = (struct own_access){start, end, 0};
    return oldest;
}

bool own_accesses_touch(const struct own_accesses *accesses, int64_t start, int64_t end) {
    for (int i = 0; i < OWN_ACCESSES; i++)
        if (accesses->latest[i].start < end && start < accesses->latest[i].end)
            return true;
    return false;
}
