#include "own_accesses.h"

bool own_accesses_await_message;

static struct own_access *find_or_add(struct own_accesses *accesses, int64_t start, int64_t end) {
    for (struct own_access *access = accesses->latest; access < accesses->latest + OWN_ACCESSES; access++)
        if (access->start == start && access->end == end)
            return access;
    struct own_access *oldest = &accesses->latest[accesses->count++ % OWN_ACCESSES];
    *oldest = (struct own_access){start, end, 0, 0};
    return oldest;
}

void own_accesses_add(struct own_accesses *accesses, int64_t start, int64_t end, int64_t bytes_moved) {
    enum { MESSAGES_PER_ACCESS = 4, READ_PER_BYTE_MOVED = 4 };
    struct own_access *access = find_or_add(accesses, start, end);
    bool is_worth_reading = end - start <= READ_PER_BYTE_MOVED * bytes_moved;
    if (!is_worth_reading)
        return;
    access->receives_left = access->sends_left = MESSAGES_PER_ACCESS;
    own_accesses_await_message = true;
}

bool own_access_count_message(struct own_access *access, bool is_receive) {
    int *left = is_receive ? &access->receives_left : &access->sends_left;
    bool was_awaited = *left > 0;
    *left -= was_awaited;
    own_accesses_await_message |= access->receives_left > 0 || access->sends_left > 0;
    return was_awaited;
}

bool own_accesses_touch(const struct own_accesses *accesses, int64_t start, int64_t end) {
    for (int i = 0; i < OWN_ACCESSES; i++)
        if (accesses->latest[i].start < end && start < accesses->latest[i].end)
            return true;
    return false;
}
