/* Runs the recorder's translation of large groups on a stand-in that searches as Open MPI does, and counts
 * the members that it compares. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder/mpi/groups.h"

enum { WORLD = 10000 };

struct group {
    int size, members[WORLD];
};

static struct group world, group;
static long compared, live_groups;

void *recorder_allocate(size_t count, size_t size) { return calloc(count + 1, size); }

static int find(const struct group *in, int member) {
    for (int rank = 0; rank < in->size; rank++, compared++)
        if (in->members[rank] == member)
            return rank;
    return ABI_UNDEFINED;
}

int abi_call(abi_function *cached, const char *name, const word a[ABI_MAX_PARAMS]) {
    (void)cached;
    const struct group *first = (const struct group *)a[0];
    const int *ranks = (const int *)a[2];
    if (strcmp(name, "PMPI_Group_translate_ranks") == 0) {
        for (word i = 0; i < a[1]; i++)
            ((int *)a[4])[i] = find((const struct group *)a[3], first->members[ranks[i]]);
    } else if (strcmp(name, "PMPI_Group_range_incl") == 0) {
        struct group *part = *(struct group **)a[3] = calloc(1, sizeof *part);
        for (int rank = ranks[0]; rank <= ranks[1]; rank += ranks[2])
            part->members[part->size++] = first->members[rank];
        live_groups++;
    } else {
        free(*(struct group **)a[0]);
        live_groups--;
    }
    return 0;
}

static int in_order(int rank) { return rank; }
static int reversed(int rank) { return WORLD - 1 - rank; }
static int slabs(int rank) { return rank / 50 * 100 + rank % 50; }
static int scattered(int rank) { return rank * 7919 % WORLD; }
static int with_strangers(int rank) { return rank % 3 ? rank : WORLD + rank; }

/* A plain translation compares half of the world with each member. */
static void try(const char *name, int size, int (*member)(int), int most_percent) {
    static int found[WORLD];
    for (group.size = 0; group.size < size; group.size++)
        group.members[group.size] = member(group.size);
    compared = 0;
    mpi_find_in_world((word)&group, size, (word)&world, found);
    long percent = 100 * compared / ((long)size * WORLD / 2);
    bool is_right = live_groups == 0 && percent <= most_percent;
    for (int i = 0; i < size; i++)
        is_right &= member(i) < WORLD ? found[i] == member(i) : found[i] < 0;
    printf("%s %s: %ld%%\n", is_right ? "RIGHT" : "WRONG", name, percent);
}

int main(void) {
    for (; world.size < WORLD; world.size++)
        world.members[world.size] = world.size;
    try("in order", WORLD, in_order, 10);
    try("reversed", WORLD, reversed, 10);
    try("slabs", WORLD / 2, slabs, 15);
    try("scattered", 2000, scattered, 200);
    try("with strangers", 2000, with_strangers, 200);
    try("small", 3, scattered, 100);
}
