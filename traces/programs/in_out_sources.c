/* Collectives whose source is passed as a destination is. Two ranks. */
#include "scenario.h"

/* A share of the reduction is longer than its guard bytes, so those do not reach the end of the source. */
enum { COUNT = 64, MARGIN = 16 };

SCENARIO(in_every_form) {
    _Alignas(1024) int values[COUNT + MARGIN] = {0};
    MPI_Request request;
    blank(values + COUNT, MARGIN);
    fill(values, COUNT, rank);
    MPI_Ibcast(values, COUNT, MPI_INT, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    fill(values, COUNT, 2 + rank);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, values, COUNT / ranks, MPI_INT, MPI_BXOR, WORLD);
    fill(values, COUNT, 4 + rank);
    MPI_Ireduce_scatter_block(MPI_IN_PLACE, values, COUNT / ranks, MPI_INT, MPI_BXOR, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4
    MPI_Bcast_init(values, COUNT, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
    fill(values, COUNT, 6 + rank);
    MPI_Start(&request);
    for (int is_done = 0; !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
#endif
    expect_blank("margin", values + COUNT, MARGIN);
}
