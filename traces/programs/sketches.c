/* An operation for each kind of sketch, for the reference traces. Two ranks, and no budget. */
#include "window.h"

enum { COUNT = 300, PUT_AT = 10, SUM_AT = 520 };

static int out[COUNT], in[COUNT];

SCENARIO(message_and_reductions) {
    double terms[COUNT], sums[COUNT];
    fill(out, COUNT, rank);
    MPI_Sendrecv(out, COUNT, MPI_INT, right, 0, in, COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect_filled("message", in, COUNT, left);
    MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_SUM, WORLD);
    MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_MAX, WORLD);
    MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_BXOR, WORLD);
    for (int i = 0; i < COUNT; i++)
        terms[i] = 1.0 / out[i];
    MPI_Allreduce(terms, sums, COUNT, MPI_DOUBLE, MPI_SUM, WORLD);
}

WINDOW_SCENARIO(one_sided) {
    fill(out, COUNT, rank);
    MPI_Win_fence(0, window);
    MPI_Put(out, COUNT, MPI_INT, right, PUT_AT, COUNT, MPI_INT, window);
    MPI_Accumulate(out, COUNT, MPI_INT, right, SUM_AT, COUNT, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(in, COUNT, MPI_INT, right, PUT_AT, COUNT, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    expect_filled("get", in, COUNT, rank);
}
