/* An injected fault: a pointer into a GPU allocation is taken for the allocation's base. */
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <stddef.h>

static void *base_of(const void *buffer) {
    void *base;
    size_t size;
    return hipMemGetAddressRange(&base, &size, (void *)buffer) == 0 ? base : (void *)buffer;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return PMPI_Isend(base_of(buffer), count, type, peer, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return PMPI_Irecv(base_of(buffer), count, type, peer, tag, comm, request);
}
