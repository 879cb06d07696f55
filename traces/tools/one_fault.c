/* Injects one fault into a long job: the last rank's call number FAULTY_NUMBER of FAULTY_CALL flips a bit.
 * It then makes the file FAULTY_NOTE, if that is set. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_due(const char *call) {
    static long calls;
    int rank, ranks;
    PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool is_due = rank == ranks - 1 && strcmp(getenv("FAULTY_CALL"), call) == 0 &&
                  ++calls == atol(getenv("FAULTY_NUMBER"));
    if (is_due && getenv("FAULTY_NOTE"))
        fclose(fopen(getenv("FAULTY_NOTE"), "w"));
    return is_due;
}

/* It is for contiguous data, and spoils the least significant bit of a number. */
int MPI_Send(const void *buffer, int count, MPI_Datatype type, int target, int tag, MPI_Comm comm) {
    if (count == 0 || !is_due("MPI_Send"))
        return PMPI_Send(buffer, count, type, target, tag, comm);
    int size;
    PMPI_Type_size(type, &size);
    char *copy = memcpy(malloc((size_t)count * size), buffer, (size_t)count * size);
    *copy ^= 1;
    int result = PMPI_Send(copy, count, type, target, tag, comm);
    free(copy);
    return result;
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
