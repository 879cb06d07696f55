/* Three ranks pass a vector from the last to the first, each adding to it, and then sum it. Rank 0 also
 * takes a message from each of the others, in whichever order they come.
 *
 * SKEW=RANK makes that rank compute something else, and FIRST=RANK says whose message is first. */
#include <mpi.h>
#include <stdlib.h>

enum { LENGTH = 8 };

static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

int main(int argc, char **argv) {
    int rank, token = 0;
    double vector[LENGTH] = {0}, sum[LENGTH];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 3; round++) {
        if (rank < 2)
            MPI_Recv(vector, LENGTH, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < LENGTH; i++)
            vector[i] += i + 0.5;
        if (round == 1 && rank == setting("SKEW", -1))
            vector[5] = -1;
        if (rank > 0)
            MPI_Send(vector, LENGTH, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD);
        MPI_Allreduce(vector, sum, LENGTH, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    for (int turn = 0; turn < 2; turn++) {
        if (rank == 0)
            MPI_Recv(&token, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else if ((rank == setting("FIRST", 1)) == (turn == 0))
            MPI_Ssend(&rank, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
