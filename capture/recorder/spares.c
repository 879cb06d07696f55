#include "spares.h"

#include <stdlib.h>
#include <string.h>

enum { GRAIN = 64, SIZES = 1025, MOST_KEPT = 4 << 20 };

struct block {
    struct block *next;
    size_t grains;
    char memory[];
};

static struct block *kept[SIZES];
static size_t kept_grains;

void *spare_take(size_t size) {
    size_t grains = size / GRAIN + 1;
    struct block *block = grains < SIZES ? kept[grains] : NULL;
    if (block) {
        kept[grains] = block->next;
        kept_grains -= grains;
        return block->memory;
    }
    block = recorder_resize(NULL, grains * (GRAIN / sizeof *block) + 1, sizeof *block);
    block->grains = grains;
    return block->memory;
}

void *spare_take_zeroed(size_t count, size_t size) {
    return memset(spare_take(count * size), 0, count * size);
}

/* All go at once, or the sizes of an earlier phase would keep out those of this one. */
RARE static void free_all(void) {
    for (struct block **list = kept; list < kept + SIZES; list++)
        while (*list) {
            struct block *block = *list;
            *list = block->next;
            free(block);
        }
    kept_grains = 0;
}

void spare_keep(void *memory) {
    struct block *block = (struct block *)memory - 1;
    if (block->grains >= SIZES)
        return free(block);
    block->next = kept[block->grains];
    kept[block->grains] = block;
    kept_grains += block->grains;
    if (kept_grains > MOST_KEPT / GRAIN)
        free_all();
}
