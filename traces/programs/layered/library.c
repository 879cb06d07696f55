/* Stands for a library such as BLACS, which makes all of a program's sends and receives at one place each. */
#include <mpi.h>

void layered_exchange(int rank, long *value) {
    if (rank == 0)
        MPI_Send(value, 1, MPI_LONG, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(value, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    __asm__ volatile(""); /* so that neither is a tail call */
}
