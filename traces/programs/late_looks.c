/* A receive that leaves its buffer as it was is looked at again, since its data may be late. One rank. */
#include "scenario.h"

enum { COUNT = 24 };

static int out[COUNT], lasting[COUNT];

/* Of its two receives, only the first changes nothing. */
static void receive_the_same(int *in) {
    static int other[COUNT];
    MPI_Request requests[4];
    fill(out, COUNT, 0);
    fill(in, COUNT, 0);
    blank(other, COUNT);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Irecv(tag ? other : in, COUNT, MPI_INT, 0, tag, WORLD, &requests[2 * tag]);
        MPI_Isend(out, COUNT, MPI_INT, 0, tag, WORLD, &requests[2 * tag + 1]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* By the late look the receive has passed, and operations of another size are pending. */
SCENARIO(buffer_is_used_again) {
    int one = 1, sums[2];
    MPI_Request requests[2];
    receive_the_same(lasting);
    for (int i = 0; i < 2; i++)
        MPI_Iallreduce(&one, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    blank(lasting, COUNT);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
}

__attribute__((noinline)) static void use_a_frame(bool receives) {
    int deep[1 << 12];
    blank(deep, LENGTH(deep));
    if (receives)
        receive_the_same(deep + LENGTH(deep) / 2);
}

SCENARIO(frame_has_returned) {
    use_a_frame(true);
    use_a_frame(false);
    MPI_Barrier(WORLD);
}
