/* A little of everything that a trace can hold, for the reference traces. Two ranks. */
#include "window.h"

enum { COUNT = 8, SLOT = 16 };

static int out[2 * COUNT], in[2 * COUNT];

SCENARIO(messages) {
    MPI_Datatype every_other = strided_ints(COUNT, 2);
    MPI_Request request;
    fill(out, COUNT, rank);
    MPI_Irecv(in, 1, every_other, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Send(out, COUNT, MPI_INT, right, 7, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect("message", in[2] == pattern(left, 1));
    MPI_Type_free(&every_other);
}

SCENARIO(collectives) {
    MPI_Comm reversed;
    int counts[] = {3, 3}, starts[] = {COUNT, 0};
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    fill(out, 2 * COUNT, rank);
    MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, reversed);
    MPI_Allreduce(MPI_IN_PLACE, out, COUNT, MPI_INT, MPI_SUM, reversed);
    expect("sum", out[0] == pattern(0, 0) + pattern(1, 0));
    MPI_Comm_free(&reversed);
}

WINDOW_SCENARIO(one_sided) {
    int one = 1, old;
    fill(out, COUNT, 0);
    MPI_Win_fence(0, window);
    MPI_Fetch_and_op(&one, &old, MPI_INT, 0, 0, MPI_SUM, window);
    MPI_Get(in, COUNT, MPI_INT, right, 4 * SLOT, COUNT, MPI_INT, window);
    if (rank == 0)
        MPI_Put(out, COUNT, MPI_INT, 1, SLOT, COUNT, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (rank == 1)
        expect_filled("put", exposed + SLOT, COUNT, 0);
}
