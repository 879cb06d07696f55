/* The two buffers of a collective, each with a block for every peer. */
#ifndef BLOCKS_H
#define BLOCKS_H

#include "scenario.h"

enum { MOST_PEERS = 24, BLOCK = 6, SPACING = BLOCK + 3, CAPACITY = MOST_PEERS * SPACING };

static int out[CAPACITY], in[CAPACITY];

struct blocks {
    int counts[MOST_PEERS], places[MOST_PEERS];
    /* The same blocks, for the w calls. */
    int byte_places[MOST_PEERS];
    MPI_Aint addresses[MOST_PEERS];
    MPI_Datatype types[MOST_PEERS];
};

/* Without counts, the blocks of a regular call. With them, blocks in reverse order, with gaps. */
static struct blocks lay_out(int peers, const int *counts) {
    struct blocks blocks = {0};
    for (int i = 0; i < peers; i++) {
        blocks.counts[i] = counts ? counts[i] : BLOCK;
        blocks.places[i] = counts ? (peers - 1 - i) * SPACING + 1 : i * BLOCK;
        blocks.addresses[i] = blocks.byte_places[i] = blocks.places[i] * sizeof(int);
        blocks.types[i] = MPI_INT;
    }
    return blocks;
}

static void blank_buffers(void) {
    blank(out, CAPACITY);
    blank(in, CAPACITY);
}

#endif
