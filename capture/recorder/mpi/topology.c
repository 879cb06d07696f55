/* A communicator's neighbours, in the order that the standard gives them. */
#include <stdlib.h>

#include "mpi.h"

static struct list recorded_list(const struct call *call, enum role role) {
    size_t length;
    const int64_t *items = event_list(&call->event, role, &length);
    return mpi_copy_list(items, length);
}

static struct list new_list(int64_t count) {
    return (struct list){recorder_allocate(count, sizeof(int64_t)), count};
}

/* Lists the neighbours in a Cartesian topology: for each axis, the one below and then the one above. Ranks
 * are in row-major order. */
static void set_grid_neighbours(struct comm *comm) {
    comm->sources = new_list(2 * comm->dims.count);
    int64_t stride = 1;
    for (int64_t axis = comm->dims.count; axis-- > 0; stride *= comm->dims.items[axis]) {
        int64_t size = comm->dims.items[axis], here = comm->rank / stride % size;
        for (int side = 0; side < 2; side++) {
            int64_t there = here + (side ? 1 : -1), wrapped = (there + size) % size;
            bool exists = there == wrapped || comm->periods.items[axis];
            comm->sources.items[2 * axis + side] = exists ? comm->rank + (wrapped - here) * stride : NO_PEER;
        }
    }
    comm->destinations = mpi_copy_list(comm->sources.items, comm->sources.count);
}

/* The remain_dims argument of MPI_Cart_sub has the role ROLE_PERIODS. */
static void set_subgrid(struct comm *comm, const struct comm *parent, const struct call *call) {
    comm->dims = new_list(parent->dims.count);
    comm->periods = new_list(parent->dims.count);
    int64_t kept = 0;
    for (int64_t axis = 0; axis < parent->dims.count; axis++)
        if (mpi_item(call, ROLE_PERIODS, axis)) {
            comm->dims.items[kept] = parent->dims.items[axis];
            comm->periods.items[kept++] = parent->periods.items[axis];
        }
    comm->dims.count = comm->periods.count = kept;
}

static void set_graph_neighbours(struct comm *comm, const struct call *call) {
    int64_t first = comm->rank > 0 ? mpi_item(call, ROLE_OFFSETS, comm->rank - 1) : 0;
    comm->sources = new_list(MAX(mpi_item(call, ROLE_OFFSETS, comm->rank) - first, 0));
    for (int64_t i = 0; i < comm->sources.count; i++)
        comm->sources.items[i] = mpi_item(call, ROLE_DESTINATIONS, first + i);
    comm->destinations = mpi_copy_list(comm->sources.items, comm->sources.count);
}

/* Asks the library for a distributed graph's neighbours. It chooses their order in MPI_Dist_graph_create,
 * and their ranks whenever it reorders. */
static void query_neighbours(struct comm *comm, word handle) {
    int in = 0, out = 0, weighted = 0;
    ABI_CALL(Dist_graph_neighbors_count, handle, (word)&in, (word)&out, (word)&weighted);
    int *ranks = recorder_allocate(2 * ((size_t)in + out) + 1, sizeof *ranks), *weights = ranks + in + out;
    ABI_CALL(Dist_graph_neighbors, handle, in, (word)ranks, (word)weights, out, (word)(ranks + in),
             (word)(weights + in));
    comm->sources = new_list(in);
    comm->destinations = new_list(out);
    for (int i = 0; i < in + out; i++)
        *(i < in ? &comm->sources.items[i] : &comm->destinations.items[i - in]) = ranks[i];
    free(ranks);
}

static struct list recorded_ranks(const struct call *call, enum role role) {
    struct list ranks = recorded_list(call, role);
    for (int64_t i = 0; i < ranks.count; i++)
        ranks.items[i] = mpi_neutral_rank(ranks.items[i]);
    return ranks;
}

void mpi_set_topology(struct comm *comm, word handle, const struct comm *parent, const struct call *call) {
    switch (call->operation->variant) {
    case VARIANT_CARTESIAN:
        comm->dims = recorded_list(call, ROLE_SUBSIZES);
        comm->periods = recorded_list(call, ROLE_PERIODS);
        return set_grid_neighbours(comm);
    case VARIANT_SUBGRID:
        if (!parent)
            return;
        set_subgrid(comm, parent, call);
        return set_grid_neighbours(comm);
    case VARIANT_GRAPH:
        return set_graph_neighbours(comm, call);
    case VARIANT_ADJACENT:
        if (!parent || parent->rank != comm->rank)
            return query_neighbours(comm, handle);
        comm->sources = recorded_ranks(call, ROLE_SOURCES);
        comm->destinations = recorded_ranks(call, ROLE_DESTINATIONS);
        return;
    case VARIANT_DIST_GRAPH:
        return query_neighbours(comm, handle);
    default:
        return;
    }
}
