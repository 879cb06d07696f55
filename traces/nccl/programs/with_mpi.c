/* MPI starts the job and has a window. NCCL numbers the ranks the other way round, and outlives it. */
#include <mpi.h>
#include <rccl/rccl.h>
#include <stdio.h>

enum { COUNT = 100 };

static void exchange(ncclComm_t comm, int peer, int *data) {
    ncclGroupStart();
    ncclSend(data, COUNT, ncclInt32, peer, comm, NULL);
    ncclRecv(data + COUNT, COUNT, ncclInt32, peer, comm, NULL);
    ncclGroupEnd();
    ncclAllGather(data, data + COUNT, COUNT / 2, ncclInt32, comm, NULL);
    hipDeviceSynchronize();
}

int main(int argc, char **argv) {
    int rank, *exposed, *data;
    ncclUniqueId id;
    ncclComm_t comm;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    ncclGetUniqueId(&id);
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    hipMalloc((void **)&data, 2 * COUNT * sizeof *data);
    hipMemset(data, rank + 1, COUNT * sizeof *data);
    ncclCommInitRank(&comm, 2, id, 1 - rank);

    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    exchange(comm, rank, data);
    MPI_Win_fence(0, window);
    puts(*exposed == 1 - rank ? "RIGHT" : "WRONG");
    MPI_Win_free(&window);
    MPI_Finalize();

    exchange(comm, rank, data);
    ncclCommDestroy(comm);
    return 0;
}
