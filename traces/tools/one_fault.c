/* Injects one fault into a long job: the last rank's call number FAULTY_NUMBER of FAULTY_CALL flips a bit. */
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool is_due(const char *call) {
    static long calls;
    int rank, ranks;
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == ranks - 1 && strcmp(getenv("FAULTY_CALL"), call) == 0 &&
           ++calls == atol(getenv("FAULTY_NUMBER"));
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status) {
    int result = PMPI_Recv(buffer, count, type, source, tag, comm, status);
    *(char *)buffer ^= is_due("MPI_Recv");
    return result;
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    int result = PMPI_Bcast(buffer, count, type, root, comm);
    *(char *)buffer ^= is_due("MPI_Bcast");
    return result;
}

int MPI_Put(const void *origin, int count, MPI_Datatype type, int target, MPI_Aint displacement,
            int target_count, MPI_Datatype target_type, MPI_Win window) {
    static int spoiled[64];
    if (is_due("MPI_Put")) {
        origin = memcpy(spoiled, origin, count * sizeof(int));
        spoiled[0] ^= 1;
    }
    return PMPI_Put(origin, count, type, target, displacement, target_count, target_type, window);
}
