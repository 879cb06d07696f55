#include "groups.h"

#include <stdlib.h>

/* Open MPI translates a rank by searching the other group from its start, so a large group would take
 * seconds. But nearly all groups are in the world's order, or its reverse. So a large one is taken a block at
 * a time:
 * 1. The block's first and last members are looked for in the world.
 * 2. The others are looked for in the part of the world between those two.
 * 3. Any that are not there are looked for in the world.
 * This size of block about balances the first two steps in a job of 100,000 ranks. */
enum { BLOCK = 256 };

static void translate(word group, int count, const int *ranks, word other, int *translated) {
    if (count > 0)
        ABI_CALL(Group_translate_ranks, group, count, (word)ranks, other, (word)translated);
}

static void translate_between_ends(word group, const int ranks[BLOCK], word world, int world_ranks[BLOCK]) {
    int ends[2] = {-1, -1};
    translate(group, 2, (int[]){ranks[0], ranks[BLOCK - 1]}, world, ends);
    int range[3] = {MIN(ends[0], ends[1]), MAX(ends[0], ends[1]), 1};
    word between = 0;
    if (range[0] < 0 || ABI_CALL(Group_range_incl, world, 1, (word)range, (word)&between) != 0)
        return;
    translate(group, BLOCK, ranks, between, world_ranks);
    ABI_CALL(Group_free, (word)&between);
    for (int i = 0; i < BLOCK; i++)
        world_ranks[i] += world_ranks[i] < 0 ? 0 : range[0];
}

void mpi_find_in_world(word group, int count, word world, int *world_ranks) {
    int *ranks = recorder_allocate(2 * (size_t)count, sizeof *ranks), *found = ranks + count;
    for (int i = 0; i < count; i++) {
        ranks[i] = i;
        world_ranks[i] = found[i] = -1;
    }
    for (int first = 0; first + BLOCK <= count; first += BLOCK)
        translate_between_ends(group, ranks + first, world, world_ranks + first);
    int missing = 0;
    for (int i = 0; i < count; i++)
        if (world_ranks[i] < 0)
            ranks[missing++] = i;
    translate(group, missing, ranks, world, found);
    for (int i = 0; i < missing; i++)
        world_ranks[ranks[i]] = found[i];
    free(ranks);
}
