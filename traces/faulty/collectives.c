/* Damages one block that a collective delivered, on each rank that receives anything. */
#include "faulty.h"

static bool is_inter(MPI_Comm comm) {
    int inter;
    PMPI_Comm_test_inter(comm, &inter);
    return inter;
}

static int my_rank(MPI_Comm comm) {
    int rank;
    PMPI_Comm_rank(comm, &rank);
    return rank;
}

static int size_of(MPI_Comm comm) {
    int size;
    PMPI_Comm_size(comm, &size);
    return size;
}

static bool is_root(int root, MPI_Comm comm) { return root == (is_inter(comm) ? MPI_ROOT : my_rank(comm)); }

static bool is_leaf(int root, MPI_Comm comm) { return is_inter(comm) ? root >= 0 : root != my_rank(comm); }

/* Not the rank's own block, which an in-place call does not deliver. */
static int another_rank(MPI_Comm comm) { return is_inter(comm) ? 0 : (my_rank(comm) + 1) % size_of(comm); }

static struct region block_at(void *buffer, MPI_Aint element, int count, MPI_Datatype type) {
    return region_of((char *)buffer + element * type_extent(type), count, type);
}

#define SPREAD(...) __VA_ARGS__
#define DESTINATION(receives, block) (damage_is_on() && (receives) ? (block) : region_of(NULL, 0, MPI_BYTE))

#define PENDING(name, destination, parameters, arguments)                                                    \
    int MPI_##name(SPREAD parameters, MPI_Request *request) {                                                \
        int error = PMPI_##name(SPREAD arguments, request);                                                  \
        damage_on_completion(*request, destination);                                                         \
        return error;                                                                                        \
    }

#ifdef HAS_PERSISTENT_COLLECTIVES
#define PERSISTENT(name, destination, parameters, arguments)                                                 \
    PENDING(name##_init, destination, (SPREAD parameters, MPI_Info info), (SPREAD arguments, info))
#else
#define PERSISTENT(name, destination, parameters, arguments)
#endif

#define PENDING_FORMS(name, nonblocking, ...) PENDING(nonblocking, __VA_ARGS__) PERSISTENT(name, __VA_ARGS__)

#define FORMS(name, nonblocking, destination, parameters, arguments)                                         \
    int MPI_##name parameters {                                                                              \
        int error = PMPI_##name arguments;                                                                   \
        damage(destination);                                                                                 \
        overrun(destination);                                                                                \
        return error;                                                                                        \
    }                                                                                                        \
    PENDING_FORMS(name, nonblocking, destination, parameters, arguments)

/* A signature below is a list of parameters and the list of arguments that passes them on. */
#define EXPANDED_FORMS(...) FORMS(__VA_ARGS__)
#define COLLECTIVE(name, nonblocking, receives, block, signature)                                            \
    FORMS(name, nonblocking, DESTINATION(receives, block), signature)

// clang-format off
#define SEND const void *source, int send_count, MPI_Datatype send_type
#define SEND_V const void *source, const int *send_counts, const int *send_places, MPI_Datatype send_type
#define RECEIVE void *buffer, int count, MPI_Datatype type
#define RECEIVE_V void *buffer, const int *counts, const int *places, MPI_Datatype type

#define BCAST (RECEIVE, int root, MPI_Comm comm), (buffer, count, type, root, comm)
#define ROOTED (SEND, RECEIVE, int root, MPI_Comm comm), \
    (source, send_count, send_type, buffer, count, type, root, comm)
#define GATHERV (SEND, RECEIVE_V, int root, MPI_Comm comm), \
    (source, send_count, send_type, buffer, counts, places, type, root, comm)
#define SCATTERV (SEND_V, RECEIVE, int root, MPI_Comm comm), \
    (source, send_counts, send_places, send_type, buffer, count, type, root, comm)
#define REGULAR (SEND, RECEIVE, MPI_Comm comm), (source, send_count, send_type, buffer, count, type, comm)
#define ALLGATHERV (SEND, RECEIVE_V, MPI_Comm comm), \
    (source, send_count, send_type, buffer, counts, places, type, comm)
#define ALLTOALLV (SEND_V, RECEIVE_V, MPI_Comm comm), \
    (source, send_counts, send_places, send_type, buffer, counts, places, type, comm)
#define ALLTOALLW(place) \
    (const void *source, const int *send_counts, const place *send_places, const MPI_Datatype *send_types, \
     void *buffer, const int *counts, const place *places, const MPI_Datatype *types, MPI_Comm comm), \
    (source, send_counts, send_places, send_types, buffer, counts, places, types, comm)
#define REDUCE (const void *source, RECEIVE, MPI_Op op, int root, MPI_Comm comm), \
    (source, buffer, count, type, op, root, comm)
#define ALLREDUCE (const void *source, RECEIVE, MPI_Op op, MPI_Comm comm), (source, buffer, count, type, op, comm)
#define REDUCE_SCATTER \
    (const void *source, void *buffer, const int *counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
    (source, buffer, counts, type, op, comm)

#define WHOLE region_of(buffer, count, type)
#define BLOCK(peer) block_at(buffer, (MPI_Aint)(peer) * count, count, type)
#define BLOCK_V(peer) block_at(buffer, places[peer], counts[peer], type)
#define BLOCK_W(peer) region_of((char *)buffer + places[peer], counts[peer], types[peer])

/* An overrun is at the end of a source that is passed as a destination is: a root's, or one in place. */
#define SHARE (fault_is("overrun") && source == MPI_IN_PLACE \
    ? region_of(buffer, count * size_of(comm), type) : DESTINATION(true, WHOLE))
#define BROADCAST \
    (fault_is("overrun") && is_root(root, comm) ? WHOLE : DESTINATION(is_leaf(root, comm), WHOLE))

EXPANDED_FORMS(Bcast, Ibcast, BROADCAST, BCAST)
COLLECTIVE(Gather, Igather, is_root(root, comm), BLOCK(another_rank(comm)), ROOTED)
COLLECTIVE(Gatherv, Igatherv, is_root(root, comm), BLOCK_V(another_rank(comm)), GATHERV)
COLLECTIVE(Scatter, Iscatter, is_leaf(root, comm), WHOLE, ROOTED)
COLLECTIVE(Scatterv, Iscatterv, is_leaf(root, comm), WHOLE, SCATTERV)
COLLECTIVE(Allgather, Iallgather, true, BLOCK(another_rank(comm)), REGULAR)
COLLECTIVE(Allgatherv, Iallgatherv, true, BLOCK_V(another_rank(comm)), ALLGATHERV)
COLLECTIVE(Alltoall, Ialltoall, true, BLOCK(another_rank(comm)), REGULAR)
COLLECTIVE(Alltoallv, Ialltoallv, true, BLOCK_V(another_rank(comm)), ALLTOALLV)
COLLECTIVE(Alltoallw, Ialltoallw, true, BLOCK_W(another_rank(comm)), ALLTOALLW(int))
COLLECTIVE(Reduce, Ireduce, is_root(root, comm), WHOLE, REDUCE)
COLLECTIVE(Allreduce, Iallreduce, true, WHOLE, ALLREDUCE)
EXPANDED_FORMS(Reduce_scatter_block, Ireduce_scatter_block, SHARE, ALLREDUCE)
COLLECTIVE(Reduce_scatter, Ireduce_scatter, true, region_of(buffer, counts[my_rank(comm)], type), REDUCE_SCATTER)
COLLECTIVE(Scan, Iscan, true, WHOLE, ALLREDUCE)
COLLECTIVE(Exscan, Iexscan, my_rank(comm) > 0, WHOLE, ALLREDUCE)
/* These take it that every rank has a first neighbour. */
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, true, BLOCK(0), REGULAR)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, true, BLOCK_V(0), ALLGATHERV)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, true, BLOCK(0), REGULAR)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, true, BLOCK_V(0), ALLTOALLV)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, true, BLOCK_W(0), ALLTOALLW(MPI_Aint))
// clang-format on
