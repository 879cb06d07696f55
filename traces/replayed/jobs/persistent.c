/* Uses of persistent requests, in which rank 0 sends to rank 1. The argument names one. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 3, COUNT = 1 << 14, ROUNDS = 3 };

static int rank, data[MOST][COUNT];
static MPI_Request requests[MOST];

static void fill(int count, int round) {
    for (int i = 0; rank != 1 && i < count; i++)
        for (int j = 0; j < COUNT; j++)
            data[i][j] = 1000003 * round + 7919 * i + j;
}

static void free_requests(int count) {
    for (int i = 0; i < count; i++)
        MPI_Request_free(&requests[i]);
}

static void exchange(int count, __typeof__(MPI_Send_init) send_init) {
    for (int i = 0; i < count; i++)
        if (rank == 0)
            send_init(data[i], COUNT, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Recv_init(data[i], COUNT, MPI_INT, 0, i, MPI_COMM_WORLD, &requests[i]);
    for (int round = 0; round < ROUNDS; round++) {
        fill(count, round);
        MPI_Startall(count, requests);
        MPI_Waitall(count, requests, (MPI_Status[MOST]){0});
    }
}

/* Rank 1 takes messages from ranks 2 and 0 in turn, since they pause. A replay makes no pauses. */
static void any_source(void) {
    if (rank == 1)
        MPI_Recv_init(data[0], COUNT, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, requests);
    else
        MPI_Send_init(data[0], 8 + rank, MPI_INT, 1, 0, MPI_COMM_WORLD, requests);
    for (int round = 0; round < ROUNDS; round++) {
        fill(1, round);
        if (rank != 1)
            usleep(round == 0 ? 25000 * (2 - rank) : 100000);
        for (int i = 0; i < (rank == 1 ? 2 : 1); i++) {
            MPI_Start(requests);
            MPI_Wait(requests, MPI_STATUS_IGNORE);
        }
    }
    free_requests(1);
}

/* Open MPI replaces the handle of a buffered send that is started while its last message is under way. */
static void buffered(void) {
    static char room[2 * ROUNDS * (sizeof *data + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(room, sizeof room);
    if (rank == 1)
        MPI_Barrier(MPI_COMM_WORLD);
    exchange(2, MPI_Bsend_init);
    if (rank == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    free_requests(2);
}

/* The receiver always has a receive posted, and cancels the last. */
static void cancelled(void) {
    exchange(2, MPI_Send_init);
    if (rank == 1) {
        MPI_Startall(2, requests);
        for (int i = 0; i < 2; i++) {
            MPI_Cancel(&requests[i]);
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        }
    }
    free_requests(2);
}

static void partitioned(void) {
#if MPI_VERSION >= 4
    for (int i = 0; i < 3; i++)
        if (rank == 0)
            MPI_Psend_init(data[i], 2, COUNT / 2, MPI_INT, 1, i, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
        else
            MPI_Precv_init(data[i], 2, COUNT / 2, MPI_INT, 0, i, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Startall(3, requests);
        fill(3, round);
        for (int i = 0; rank == 0 && i < 3; i++)
            MPI_Pready_range(0, 1, requests[i]);
        MPI_Waitall(3, requests, (MPI_Status[3]){0});
    }
    free_requests(3);
#endif
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define OFFER(use)                                                                                           \
    if (strcmp(argv[1], #use) == 0)                                                                          \
    use()
    OFFER(any_source);
    OFFER(buffered);
    OFFER(cancelled);
    OFFER(partitioned);
    puts(data[0][0] == 1000003 * (ROUNDS - 1) ? "RIGHT" : "WRONG");
    MPI_Finalize();
    return 0;
}
