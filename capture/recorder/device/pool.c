#include "pool.h"

/* Blocks are mostly freed in the order of their allocation, so there is nearly always room after the
 * latest, or at the start. */
enum { ALIGNMENT = 64, MAX_TRIES = 64 };

void pool_start(struct pool *pool, unsigned char *memory) {
    pool->first = (struct pool_block){&pool->first, &pool->first, memory, memory};
    pool->latest = &pool->first;
}

bool pool_allocate(struct pool *pool, struct pool_block *pool_block, size_t length) {
    length = (length + ALIGNMENT - 1) & -ALIGNMENT;
    struct pool_block *before = pool->latest;
    for (int tries = 0; tries < MAX_TRIES; tries++, before = before->next) {
        unsigned char *limit =
            before->next == &pool->first ? pool->first.start + POOL_BYTES : before->next->start;
        if (length > (size_t)(limit - before->end))
            continue;
        *pool_block = (struct pool_block){before, before->next, before->end, before->end + length};
        pool_block->next->previous = pool_block;
        pool->latest = before->next = pool_block;
        pool->allocated += length;
        return true;
    }
    return false;
}

void pool_free(struct pool *pool, struct pool_block *pool_block) {
    pool->allocated -= pool_block->end - pool_block->start;
    if (pool->latest == pool_block)
        pool->latest = pool_block->previous;
    pool_block->previous->next = pool_block->next;
    pool_block->next->previous = pool_block->previous;
}
