/* buried STORY ROUNDS: ordinary traffic, with the messages that one fault of ../faults needs among
 * it. A round is one send or one receive on each rank. The payloads spell a secret. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE = 2048, ODD_SIZE = 1237, BUFFERS = 17, WARM_UP = 99 };

static int rank, size, wrong;

static void spell(char *buffer, int bytes, int version) {
    for (int i = 0; i < bytes; i++)
        buffer[i] = "TOP-SECRET"[i % 10] + (i % 64 == 63 ? version + i / 64 : 0);
}

/* From the last rank to the first. */
static void transfer(char *buffer, int bytes) {
    static char got[LARGE];
    static int version;
    spell(buffer, bytes, ++version);
    if (rank == size - 1)
        MPI_Send(buffer, bytes, MPI_CHAR, 0, 1, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Recv(got, bytes, MPI_CHAR, size - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        wrong |= memcmp(got, buffer, bytes) != 0;
    }
}

static void restart(char *buffer) {
    static char got[ODD_SIZE];
    MPI_Request request;
    if (rank == 0)
        MPI_Recv_init(got, ODD_SIZE, MPI_CHAR, 1, 1, MPI_COMM_WORLD, &request);
    else
        MPI_Send_init(buffer, ODD_SIZE, MPI_CHAR, 0, 1, MPI_COMM_WORLD, &request);
    for (int version = 0; version < 2; version++) {
        spell(buffer, ODD_SIZE, version);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        wrong |= rank == 0 && memcmp(got, buffer, ODD_SIZE) != 0;
    }
    MPI_Request_free(&request);
}

static void post_many(int count) {
    long *words = calloc(count, sizeof *words);
    MPI_Request *requests = malloc(count * sizeof *requests);
    for (int i = 0; i < count && rank == 0; i++)
        MPI_Irecv(&words[i], 1, MPI_LONG, 1, 1, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < count && rank == 1; i++)
        MPI_Isend(&words[i], 1, MPI_LONG, 0, 1, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(count, requests, malloc(count * sizeof(MPI_Status)));
}

static void traffic(int rounds) {
    for (int round = 0; round < rounds; round++) {
        long word[4] = {round, rank};
        if (round % 1000 == 999)
            MPI_Allreduce(word, word + 2, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        else if ((rank + round / 50) % 2 == 0)
            MPI_Send(word, 1 + round % 4, MPI_LONG, (rank + 1) % size, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(word, 4, MPI_LONG, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(int count, char **arguments) {
    static char buffers[BUFFERS][LARGE];
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *story = arguments[1];
    int rounds = atoi(arguments[2]);
    traffic(rounds / 2);
    if (strstr(story, "-when-cold"))
        transfer(buffers[1], WARM_UP);
    if (strcmp(story, "odd-size") == 0 || strcmp(story, "tuned") == 0 || strstr(story, "-when-cold"))
        transfer(buffers[0], ODD_SIZE);
    if (strcmp(story, "restarted") == 0)
        restart(buffers[0]);
    if (strcmp(story, "pending") == 0)
        post_many(100000);
    for (int i = 0; i < 20 && strcmp(story, "odd-size-sometimes") == 0; i++)
        transfer(buffers[0], ODD_SIZE);
    for (int i = 0; i < 2 && strcmp(story, "stale-registration") == 0; i++) {
        char *memory;
        MPI_Alloc_mem(40 << 20, MPI_INFO_NULL, &memory); /* so large that it is mapped, at one address */
        transfer(memory, LARGE);
        MPI_Free_mem(memory);
        traffic(rounds / 4);
    }
    for (int i = 0; i <= BUFFERS && strcmp(story, "cache-eviction") == 0; i++)
        transfer(buffers[i % BUFFERS], LARGE);
    traffic(rounds / 2);
    if (rank == 0)
        puts(wrong ? "WRONG" : "RIGHT");
    MPI_Finalize();
    return wrong;
}
