/* The second start of a persistent Allgather still sends what the buffer held at init.
 *   WRONG rank 0 gathered: 1 of 2 differ; from [0] want 70 71 got 70 1
 */
#include <mpi.h>
#include "verdict.h"
int main(int argc, char **argv) {
    int me;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    int mine = me, all[2] = {-1, -1};
    MPI_Request req;
    MPI_Allgather_init(&mine, 1, MPI_INT, all, 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &req);
    for (int round = 0; round < 2; round++) {
        int want[2] = {70 * round, 70 * round + 1};
        mine = want[me]; /* legal: the request is inactive */
        MPI_Start(&req);
        MPI_Wait(&req, MPI_STATUS_IGNORE);
        expect_ints(me, "gathered", all, want, 2);
    }
    MPI_Request_free(&req);
    MPI_Finalize();
    return failed;
}
