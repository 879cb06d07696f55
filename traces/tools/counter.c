/* A profiling tool of the usual kind, to preload beside the recorder. */
#include <mpi.h>
#include <stdio.h>

static int exchanges;

int MPI_Sendrecv(const void *sent, int send_count, MPI_Datatype send_type, int to, int send_tag,
                 void *received, int receive_count, MPI_Datatype receive_type, int from, int receive_tag,
                 MPI_Comm comm, MPI_Status *status) {
    exchanges++;
    return PMPI_Sendrecv(sent, send_count, send_type, to, send_tag, received, receive_count, receive_type,
                         from, receive_tag, comm, status);
}

int MPI_Finalize(void) {
    int total;
    PMPI_Allreduce(&exchanges, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("COUNTED %d\n", total);
    return PMPI_Finalize();
}
