#include "own_accesses.h"

bool own_accesses_await_writes;

static struct own_access *find_or_add(struct own_accesses *accesses, int64_t start, int64_t end) {
    for (struct own_access *access = accesses->latest; access < accesses->latest + OWN_ACCESSES; access++)
        if (access->start == start && access->end == end)
            return access;
    struct own_access *oldest = &accesses->latest[accesses->count++ % OWN_ACCESSES];
    *oldest = (struct own_access){start, end, 0};
    return oldest;
}

void own_accesses_add(struct own_accesses *accesses, int64_t start, int64_t end, int64_t bytes_written) {
    enum { RECEIVES_PER_WRITE = 4, READ_PER_BYTE_WRITTEN = 4 };
    struct own_access *access = find_or_add(accesses, start, end);
    bool is_worth_reading = end - start <= READ_PER_BYTE_WRITTEN * bytes_written;
    if (!is_worth_reading)
        return;
    access->receives_left = RECEIVES_PER_WRITE;
    own_accesses_await_writes = true;
}

bool own_access_count_receive(struct own_access *access) {
    if (access->receives_left == 0)
        return false;
    own_accesses_await_writes |= --access->receives_left > 0;
    return true;
}

bool own_accesses_touch(const struct own_accesses *accesses, int64_t start, int64_t end) {
    for (int i = 0; i < OWN_ACCESSES; i++)
        if (accesses->latest[i].start < end && start < accesses->latest[i].end)
            return true;
    return false;
}
