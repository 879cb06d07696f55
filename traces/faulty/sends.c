/* Faults on the sending side of a message. */
#include "faulty.h"

static const void *source_of(const void *buffer) {
    return fault_is("drop-send-offset") || fault_is("drop-offsets") ? allocation_base(buffer) : buffer;
}

static int send_region(struct region data, int peer, int tag, MPI_Comm comm) {
    return PMPI_Send(data.buffer, data.count, data.type, peer, tag, comm);
}

/* Every second message takes the place of the one before it. Both must have the same envelope. */
static int send_swapped(struct region data, int peer, int tag, MPI_Comm comm) {
    static struct region first;
    if (!first.buffer) {
        first = region_clone(data);
        return MPI_SUCCESS;
    }
    send_region(data, peer, tag, comm);
    int error = send_region(first, peer, tag, comm);
    region_free_clone(first);
    first.buffer = NULL;
    return error;
}

/* Every message carries the bytes of the first, as from a bounce buffer that is never refreshed. */
static int send_stale(struct region data, int peer, int tag, MPI_Comm comm) {
    static struct region first;
    if (!first.buffer)
        first = region_clone(data);
    return send_region(first, peer, tag, comm);
}

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm) {
    struct region data = region_of(source_of(buffer), count, type);
    if (fault_is("overtake"))
        return send_swapped(data, peer, tag, comm);
    if (fault_is("stale-send"))
        return send_stale(data, peer, tag, comm);
    int error = send_region(data, peer, tag, comm);
    return fault_is("send-fails") ? MPI_ERR_INTERN : error;
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return PMPI_Isend(source_of(buffer), count, type, peer, tag, comm, request);
}
