#include "pool.h"

/* Loans mostly end in order, so the room is nearly always after the latest, or at the start. */
enum { ALIGNMENT = 64, MAX_TRIES = 64 };

void pool_start(struct pool *pool, unsigned char *memory) {
    pool->first = (struct loan){&pool->first, &pool->first, memory, memory};
    pool->latest = &pool->first;
}

bool pool_lend(struct pool *pool, struct loan *loan, size_t length) {
    length = (length + ALIGNMENT - 1) & -ALIGNMENT;
    struct loan *before = pool->latest;
    for (int tries = 0; tries < MAX_TRIES; tries++, before = before->next) {
        unsigned char *limit =
            before->next == &pool->first ? pool->first.start + POOL_BYTES : before->next->start;
        if (length > (size_t)(limit - before->end))
            continue;
        *loan = (struct loan){before, before->next, before->end, before->end + length};
        loan->next->previous = loan;
        pool->latest = before->next = loan;
        pool->lent += length;
        return true;
    }
    return false;
}

void pool_take_back(struct pool *pool, struct loan *loan) {
    pool->lent -= loan->end - loan->start;
    if (pool->latest == loan)
        pool->latest = loan->previous;
    loan->previous->next = loan->next;
    loan->next->previous = loan->previous;
}
