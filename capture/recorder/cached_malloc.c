#include "cached_malloc.h"

#include <stdlib.h>
#include <string.h>

/* Sizes are rounded up to multiples of GRAIN bytes. Each of the first SIZES multiples has a free list. */
enum { GRAIN = 64, SIZES = 1025, BATCH = 16 << 10, MAX_CACHED_BYTES = 4 << 20 };

struct block {
    struct block *next;
    size_t grains;
    char memory[];
};

static struct block *kept[SIZES];
static size_t kept_grains;

static struct block *allocate(size_t grains) {
    struct block *block = recorder_resize(NULL, grains * (GRAIN / sizeof *block) + 1, sizeof *block);
    block->grains = grains;
    return block;
}

static void keep(struct block *block) {
    block->next = kept[block->grains];
    kept[block->grains] = block;
    kept_grains += block->grains;
}

/* Allocates a batch of blocks and returns one. Allocated singly, they would spread the program's own small
 * allocations over many more pages, and a library may limit how many pages it registers. */
NOINLINE static struct block *allocate_batch(size_t grains) {
    for (size_t bytes = 2 * grains * GRAIN; bytes <= BATCH; bytes += grains * GRAIN)
        keep(allocate(grains));
    return allocate(grains);
}

void *cached_malloc(size_t size) {
    size_t grains = size / GRAIN + 1;
    struct block *block = grains < SIZES ? kept[grains] : NULL;
    if (!block)
        return allocate_batch(grains)->memory;
    kept[grains] = block->next;
    kept_grains -= grains;
    return block->memory;
}

void *cached_calloc(size_t count, size_t size) {
    return memset(cached_malloc(count * size), 0, count * size);
}

/* Empties all free lists. Otherwise the sizes of an earlier phase of the program would crowd out those of
 * the current one. */
COLD static void free_all(void) {
    for (struct block **list = kept; list < kept + SIZES; list++)
        while (*list) {
            struct block *block = *list;
            *list = block->next;
            free(block);
        }
    kept_grains = 0;
}

void cached_free_block(void *memory) {
    struct block *block = (struct block *)memory - 1;
    if (block->grains >= SIZES)
        return free(block);
    keep(block);
    if (kept_grains > MAX_CACHED_BYTES / GRAIN)
        free_all();
}
