/* Buffers that fill their objects, so that a sanitizer's red zones lie on both sides of each. */
#include "scenario.h"

#include <stdlib.h>

enum { COUNT = 5, ROUNDS = 100 }; /* enough rounds for the recorder's fast path */

static void exchange(int *source, int *destination) {
    int peer = 1 - rank;
    MPI_Request requests[2];
    for (int round = 0; round < ROUNDS; round++) {
        fill(source, COUNT, round);
        if (rank == 0)
            MPI_Send(source, COUNT, MPI_INT, peer, 0, WORLD);
        MPI_Recv(destination, COUNT, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(source, COUNT, MPI_INT, peer, 0, WORLD);
        expect_filled("the blocking message", destination, COUNT, round);
    }

    fill(source, COUNT, ROUNDS);
    MPI_Irecv(destination, COUNT, MPI_INT, peer, 0, WORLD, &requests[0]);
    MPI_Isend(source, COUNT, MPI_INT, peer, 0, WORLD, &requests[1]);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    expect_filled("the nonblocking message", destination, COUNT, ROUNDS);

    /* A receive that states more room than it has. */
    MPI_Sendrecv(source, COUNT, MPI_INT, peer, 0, destination, 4 * COUNT, MPI_INT, peer, 0, WORLD, statuses);
    MPI_Allreduce(source, destination, COUNT, MPI_INT, MPI_MAX, WORLD);

    MPI_Win window;
    fill(source, COUNT, ROUNDS + 1);
    MPI_Win_create(destination, COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(source, COUNT, MPI_INT, peer, 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect_filled("the put", destination, COUNT, ROUNDS + 1);
}

SCENARIO(heap) {
    int *source = calloc(COUNT, sizeof(int)), *destination = calloc(COUNT, sizeof(int));
    exchange(source, destination);
    free(source);
    free(destination);
}

SCENARIO(stack) {
    int source[COUNT], destination[COUNT] = {0};
    exchange(source, destination);
}

SCENARIO(global) {
    static int source[COUNT], destination[COUNT];
    exchange(source, destination);
}
