/* Faults in what a library works out: by the program's operators, in conversions, and of datatypes. */
#include "../fault.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* For a contiguous type. The inputs are gathered, and then applied in a wrong way. */
int MPI_Allreduce(const void *mine, void *result, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    bool reverses = fault_is("answer-reverse-ranks"), repeats = fault_is("answer-repeat-rank");
    bool skips = fault_is("answer-skip-rank");
    int ranks, item;
    PMPI_Comm_size(comm, &ranks);
    PMPI_Type_size(type, &item);
    size_t size = (size_t)count * item;
    if (!reverses && !repeats && !skips) {
        int error = PMPI_Allreduce(mine, result, count, type, op, comm);
        if (fault_is("answer-flip-result"))
            fault_flip_bit(result, size);
        return error;
    }
    char *all = fault_allocate(ranks * size);
    PMPI_Allgather(mine, count, type, all, count, type, comm);
    memcpy(result, all + (reverses ? 0 : (ranks - 1) * size), size);
    for (int step = 1 + skips; step < ranks + repeats; step++)
        PMPI_Reduce_local(all + (reverses       ? step
                                 : step < ranks ? ranks - 1 - step
                                                : 0) *
                                    size,
                          result, count, type, op);
    free(all);
    return MPI_SUCCESS;
}

int MPI_Pack_external(const char *representation, const void *values, int count, MPI_Datatype type,
                      void *packed, MPI_Aint room, MPI_Aint *position) {
    MPI_Aint start = *position;
    int result = PMPI_Pack_external(representation, values, count, type, packed, room, position);
    if (fault_is("answer-flip-packed"))
        fault_flip_bit((char *)packed + start, *position - start);
    return result;
}

int MPI_Type_get_extent(MPI_Datatype type, MPI_Aint *lower, MPI_Aint *extent) {
    int result = PMPI_Type_get_extent(type, lower, extent);
    *extent += 64 * fault_is("answer-wrong-extent");
    return result;
}

int MPI_Get_elements(const MPI_Status *status, MPI_Datatype type, int *count) {
    int result = PMPI_Get_elements(status, type, count);
    *count += fault_is("answer-wrong-elements");
    return result;
}

int MPI_Recv(void *values, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
             MPI_Status *status) {
    int result = PMPI_Recv(values, count, type, source, tag, comm, status);
    if (fault_is("answer-wrong-source") && status != MPI_STATUS_IGNORE)
        status->MPI_SOURCE = 1;
    return result;
}

int MPI_Probe(int source, int tag, MPI_Comm comm, MPI_Status *status) {
    int result = PMPI_Probe(source, tag, comm, status), bytes;
    if (fault_is("answer-short-probe") && status != MPI_STATUS_IGNORE) {
        PMPI_Get_count(status, MPI_BYTE, &bytes);
        PMPI_Status_set_elements(status, MPI_BYTE, bytes / 2);
    }
    return result;
}
