/* Rank 0 sends to rank 1 from GPU to GPU. The first argument has a digit for each rank: its GPU. */
#include <hip/hip_runtime.h>
#include <mpi.h>

enum { BYTES = 256 };

int main(int argc, char **argv) {
    int rank;
    char bytes[BYTES];
    void *buffer;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (hipSetDevice(argv[1][rank] - '0') != hipSuccess || hipMalloc(&buffer, BYTES) != hipSuccess)
        return 1;
    for (int i = 0; i < BYTES; i++)
        bytes[i] = rank == 0 ? i : 0;
    hipMemcpy(buffer, bytes, BYTES, hipMemcpyHostToDevice);
    if (rank == 0)
        MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
