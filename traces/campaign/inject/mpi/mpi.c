#include "../inject.h"

#include <mpi.h>

static size_t size_of(int count, MPI_Datatype type) {
    int size;
    PMPI_Type_size(type, &size);
    return (size_t)count * size;
}

static int after_read(int result) {
    inject_after_read();
    return result;
}

int MPI_Sendrecv(const void *source, int count, MPI_Datatype type, int to, int tag, void *destination,
                 int room, MPI_Datatype room_type, int from, int from_tag, MPI_Comm comm,
                 MPI_Status *status) {
    inject_before_read(destination, size_of(room, room_type));
    return after_read(PMPI_Sendrecv(source, count, type, to, tag, destination, room, room_type, from,
                                    from_tag, comm, status));
}

static MPI_Request pending_receive = MPI_REQUEST_NULL;

/* A message goes wrong in the call in which it arrives. */
static int after_progress(int result) {
    int has_arrived;
    PMPI_Request_get_status(pending_receive, &has_arrived, MPI_STATUS_IGNORE);
    return has_arrived && pending_receive != MPI_REQUEST_NULL ? after_read(result) : result;
}

/* The workload's tag says how many elements of the room the message leaves alone. */
int MPI_Irecv(void *destination, int room, MPI_Datatype type, int from, int tag, MPI_Comm comm,
              MPI_Request *request) {
    inject_before_read(destination, size_of(room - tag, type));
    int result = PMPI_Irecv(destination, room, type, from, tag, comm, request);
    pending_receive = *request;
    return after_progress(result);
}

int MPI_Ssend(const void *source, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    return after_progress(PMPI_Ssend(source, count, type, to, tag, comm));
}

/* The workload's receive is its first request. */
static int after_completion(int result, const MPI_Request *receive) {
    pending_receive = *receive;
    return *receive == MPI_REQUEST_NULL ? after_read(result) : result;
}

int MPI_Test(MPI_Request *request, int *is_done, MPI_Status *status) {
    return after_completion(PMPI_Test(request, is_done, status), request);
}

int MPI_Waitany(int count, MPI_Request *requests, int *index, MPI_Status *status) {
    return after_completion(PMPI_Waitany(count, requests, index, status), requests);
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
    return after_completion(PMPI_Waitall(count, requests, statuses), requests);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
    inject_before_read(buffer, size_of(count, type));
    return after_read(PMPI_Bcast(buffer, count, type, root, comm));
}

int MPI_Alltoall(const void *source, int count, MPI_Datatype type, void *destination, int room,
                 MPI_Datatype room_type, MPI_Comm comm) {
    int ranks;
    PMPI_Comm_size(comm, &ranks);
    inject_before_read(destination, ranks * size_of(room, room_type));
    return after_read(PMPI_Alltoall(source, count, type, destination, room, room_type, comm));
}

int MPI_Allreduce(const void *source, void *result, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    inject_before_read(result, size_of(count, type));
    return after_read(PMPI_Allreduce(source, result, count, type, op, comm));
}

int MPI_Reduce(const void *source, void *result, int count, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
    inject_before_read(result, size_of(count, type));
    return after_read(PMPI_Reduce(source, result, count, type, op, root, comm));
}

int MPI_Reduce_scatter_block(const void *source, void *result, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm) {
    inject_before_read(result, size_of(count, type));
    return after_read(PMPI_Reduce_scatter_block(source, result, count, type, op, comm));
}

/* The workload's windows count in bytes, and both sides of an access have one type. */
int MPI_Put(const void *source, int count, MPI_Datatype type, int target, MPI_Aint at, int same_count,
            MPI_Datatype same_type, MPI_Win window) {
    (void)same_count;
    struct write write = inject_into_write(source, size_of(count, type));
    count = write.size / size_of(1, type);
    return write.times
               ? PMPI_Put(write.source, count, type, target, at + write.shift, count, same_type, window)
               : MPI_SUCCESS;
}

int MPI_Accumulate(const void *source, int count, MPI_Datatype type, int target, MPI_Aint at, int same_count,
                   MPI_Datatype same_type, MPI_Op op, MPI_Win window) {
    (void)same_count;
    struct write write = inject_into_write(source, size_of(count, type));
    count = write.size / size_of(1, type);
    while (write.times-- > 0)
        PMPI_Accumulate(write.source, count, type, target, at + write.shift, count, same_type, op, window);
    return MPI_SUCCESS;
}

int MPI_Fetch_and_op(const void *source, void *result, MPI_Datatype type, int target, MPI_Aint at, MPI_Op op,
                     MPI_Win window) {
    struct write write = inject_into_write(source, size_of(1, type));
    PMPI_Fetch_and_op(write.source, result, type, target, at + write.shift, write.times ? op : MPI_NO_OP,
                      window);
    if (write.times > 1)
        PMPI_Accumulate(write.source, 1, type, target, at, 1, type, op, window);
    return MPI_SUCCESS;
}

int MPI_Get(void *result, int count, MPI_Datatype type, int target, MPI_Aint at, int same_count,
            MPI_Datatype same_type, MPI_Win window) {
    inject_before_read(result, size_of(count, type));
    return PMPI_Get(result, count, type, target, at, same_count, same_type, window);
}

int MPI_Win_fence(int assertions, MPI_Win window) { return after_read(PMPI_Win_fence(assertions, window)); }

int MPI_Win_flush_all(MPI_Win window) { return after_read(PMPI_Win_flush_all(window)); }
