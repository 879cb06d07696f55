/* Faults on the receiving side of a message. */
#include "faulty.h"

#include <string.h>

static void *destination_of(void *buffer) {
    return fault_is("drop-receive-offset") || fault_is("drop-offsets") ? allocation_base(buffer) : buffer;
}

static int receive_region(struct region into, int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    return PMPI_Recv(into.buffer, into.count, into.type, peer, tag, comm, status);
}

/* A staged receive delivers to a bounce buffer, and then copies back nothing, or the gaps as well. */
static int receive_staged(struct region into, int peer, int tag, MPI_Comm comm, MPI_Status *status) {
    struct region bounce = region_clone(into);
    memset(region_start(bounce), 0x5a, region_span(bounce));
    int error = receive_region(bounce, peer, tag, comm, status);
    if (fault_is("fill-gaps"))
        memcpy(region_start(into), region_start(bounce), region_span(into));
    region_free_clone(bounce);
    return error;
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
             MPI_Status *status) {
    struct region into = region_of(destination_of(buffer), count, type);
    if (fault_is("lose-data") || fault_is("fill-gaps"))
        return receive_staged(into, peer, tag, comm, status);
    int error = receive_region(into, peer, tag, comm, status);
    overrun(into);
    damage(into);
    return error;
}

#define PENDING_RECEIVE(name)                                                                                \
    int MPI_##name(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,             \
                   MPI_Request *request) {                                                                   \
        int error = PMPI_##name(destination_of(buffer), count, type, peer, tag, comm, request);              \
        damage_on_completion(*request, region_of(buffer, count, type));                                      \
        return error;                                                                                        \
    }

PENDING_RECEIVE(Irecv)
PENDING_RECEIVE(Recv_init)

int MPI_Mrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Status *status) {
    int error = PMPI_Mrecv(buffer, count, type, message, status);
    damage(region_of(buffer, count, type));
    return error;
}

int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request) {
    int error = PMPI_Imrecv(buffer, count, type, message, request);
    damage_on_completion(*request, region_of(buffer, count, type));
    return error;
}

int MPI_Sendrecv(const void *source, int send_count, MPI_Datatype send_type, int to, int send_tag,
                 void *buffer, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
                 MPI_Status *status) {
    int error = PMPI_Sendrecv(source, send_count, send_type, to, send_tag, buffer, count, type, from, tag,
                              comm, status);
    if (from != MPI_PROC_NULL)
        damage(region_of(buffer, count, type));
    return error;
}

int MPI_Sendrecv_replace(void *buffer, int count, MPI_Datatype type, int to, int send_tag, int from, int tag,
                         MPI_Comm comm, MPI_Status *status) {
    int error = PMPI_Sendrecv_replace(buffer, count, type, to, send_tag, from, tag, comm, status);
    damage(region_of(buffer, count, type));
    return error;
}

int MPI_Unpack(const void *packed, int size, int *position, void *buffer, int count, MPI_Datatype type,
               MPI_Comm comm) {
    int error = PMPI_Unpack(packed, size, position, buffer, count, type, comm);
    damage(region_of(buffer, count, type));
    return error;
}

#if MPI_VERSION >= 4
int MPI_Recv_c(void *buffer, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Status *status) {
    int error = PMPI_Recv_c(buffer, count, type, peer, tag, comm, status);
    damage(region_of(buffer, count, type));
    return error;
}

int MPI_Precv_init(void *buffer, int partitions, MPI_Count count, MPI_Datatype type, int peer, int tag,
                   MPI_Comm comm, MPI_Info info, MPI_Request *request) {
    int error = PMPI_Precv_init(buffer, partitions, count, type, peer, tag, comm, info, request);
    damage_on_completion(*request, region_of(buffer, partitions * count, type));
    return error;
}
#endif
