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

/* The put that was spoiled, until the next fence issues it. */
static struct {
    int values[64], count, target;
    MPI_Aint displacement;
} spoiled;

int MPI_Put(const void *origin, int count, MPI_Datatype type, int target, MPI_Aint displacement,
            int target_count, MPI_Datatype target_type, MPI_Win window) {
    if (!is_due("MPI_Put"))
        return PMPI_Put(origin, count, type, target, displacement, target_count, target_type, window);
    memcpy(spoiled.values, origin, count * sizeof(int));
    spoiled.values[0] ^= 1;
    spoiled.count = count;
    spoiled.target = target;
    spoiled.displacement = displacement;
    return MPI_SUCCESS;
}

/* Behind the barrier, the target is inside its fence, so no store of its own could explain the bit. */
int MPI_Win_fence(int assertions, MPI_Win window) {
    PMPI_Barrier(MPI_COMM_WORLD);
    if (spoiled.count > 0)
        PMPI_Put(spoiled.values, spoiled.count, MPI_INT, spoiled.target, spoiled.displacement, spoiled.count,
                 MPI_INT, window);
    spoiled.count = 0;
    return PMPI_Win_fence(assertions, window);
}
