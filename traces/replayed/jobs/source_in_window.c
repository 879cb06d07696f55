/* Rank 0 passes on, straight from its window, what rank 1 has added there. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 8, SUMS = 16, COPY = 64, WINDOW_INTS = 128 };

int main(void) {
    int rank, *exposed, operands[COUNT];
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(WINDOW_INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    memset(exposed, 0, WINDOW_INTS * sizeof(int));
    for (int i = 0; i < COUNT; i++)
        operands[i] = 0x2d504f54 + 0x01030507 * i;
    MPI_Win_fence(0, window);
    if (rank == 1)
        MPI_Accumulate(operands, COUNT, MPI_INT, 0, SUMS, COUNT, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    if (rank == 0)
        MPI_Put(exposed + SUMS, COUNT, MPI_INT, 1, COPY, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    puts(rank == 1 && memcmp(exposed + COPY, operands, sizeof operands) != 0 ? "WRONG" : "RIGHT");
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
