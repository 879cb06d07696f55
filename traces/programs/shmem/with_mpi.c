/* A program that uses MPI beside OpenSHMEM, which starts and ends both. Each orders the other's operations.
 */
#include "pes.h"

#include <mpi.h>

static void pass_on(const int *from, int *to, int count) {
    MPI_Sendrecv(from, count, MPI_INT, right, 0, to, count, MPI_INT, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

SYMMETRIC_SCENARIO(put_announced_by_a_message) {
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_quiet();
    pass_on(NULL, NULL, 0);
    shmem_int_get(in, exposed + HERE, SMALL, rank);
    expect_filled("shmem_int_get", in, SMALL, left);
}

SYMMETRIC_SCENARIO(message_received_over_a_put) {
    shmem_int_put(exposed + HERE, out + SMALL, SMALL, right);
    shmem_quiet();
    MPI_Barrier(MPI_COMM_WORLD);
    pass_on(out, exposed + HERE, SMALL);
    MPI_Barrier(MPI_COMM_WORLD);
    shmem_int_get(in, exposed + HERE, SMALL, right);
    expect_filled("shmem_int_get", in, SMALL, rank);
}

SYMMETRIC_SCENARIO(window_on_symmetric_memory) {
    MPI_Win window;
    MPI_Win_create(exposed, BYTES(SYMMETRIC_INTS), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    shmem_int_put(exposed + HERE, out + SMALL, SMALL, right);
    shmem_barrier_all();
    MPI_Win_fence(0, window);
    MPI_Put(out, SMALL, MPI_INT, right, HERE, SMALL, MPI_INT, window);
    MPI_Win_fence(0, window);
    shmem_barrier_all();
    shmem_int_get(in, exposed + HERE, SMALL, right);
    expect_filled("shmem_int_get", in, SMALL, rank);
    MPI_Win_free(&window);
}
