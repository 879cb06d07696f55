/* Atomics done as a read and a write, so that two ranks can both read before either writes. */
#include "faulty.h"

#include <string.h>

#define PAUSE_SECONDS 1e-3

/* The pause keeps the library progressing: another rank's read may need this one to serve it. */
static void read_and_pause(void *value, MPI_Datatype type, int target, MPI_Aint displacement,
                           MPI_Win window) {
    PMPI_Fetch_and_op(NULL, value, type, target, displacement, MPI_NO_OP, window);
    PMPI_Win_flush(target, window);
    int arrived;
    for (double until = PMPI_Wtime() + PAUSE_SECONDS; PMPI_Wtime() < until;)
        PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
}

static int write_now(const void *value, MPI_Datatype type, int target, MPI_Aint displacement,
                     MPI_Win window) {
    PMPI_Accumulate(value, 1, type, target, displacement, 1, type, MPI_REPLACE, window);
    return PMPI_Win_flush(target, window);
}

int MPI_Fetch_and_op(const void *operand, void *result, MPI_Datatype type, int target, MPI_Aint displacement,
                     MPI_Op op, MPI_Win window) {
    if (!fault_is("split-fetch-add") || op != MPI_SUM)
        return PMPI_Fetch_and_op(operand, result, type, target, displacement, op, window);
    read_and_pause(result, type, target, displacement, window);
    struct region sum = region_clone(region_of(result, 1, type));
    PMPI_Reduce_local(operand, sum.buffer, 1, type, op);
    int error = write_now(sum.buffer, type, target, displacement, window);
    region_free_clone(sum);
    return error;
}

int MPI_Compare_and_swap(const void *desired, const void *expected, void *result, MPI_Datatype type,
                         int target, MPI_Aint displacement, MPI_Win window) {
    if (!fault_is("split-compare-swap"))
        return PMPI_Compare_and_swap(desired, expected, result, type, target, displacement, window);
    read_and_pause(result, type, target, displacement, window);
    if (memcmp(result, expected, region_size(region_of(result, 1, type))) != 0)
        return MPI_SUCCESS;
    return write_now(desired, type, target, displacement, window);
}
