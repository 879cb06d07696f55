/* Several threads of each rank call MPI at once. Two ranks. */
#include "scenario.h"

#include <pthread.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 20, COUNT = 16 };

static MPI_Comm comm_of[THREADS];

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = MPI_THREAD_MULTIPLE; }

static void on_every_thread(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        expect("pthread_create", pthread_create(&threads[i], NULL, work, &numbers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Any thread may get any thread's message, so the last int says which one it is. */
static void *exchange_on_one_tag(void *number) {
    int out[COUNT + 1], in[COUNT + 1];
    for (int round = 0; round < ROUNDS; round++) {
        out[COUNT] = (rank * THREADS + *(int *)number) * ROUNDS + round;
        fill(out, COUNT, out[COUNT]);
        MPI_Sendrecv(out, COUNT + 1, MPI_INT, right, 0, in, COUNT + 1, MPI_INT, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
        expect_filled("MPI_Sendrecv", in, COUNT, in[COUNT]);
    }
    return NULL;
}

static void *broadcast_on_own_communicator(void *number) {
    int values[COUNT], thread = *(int *)number;
    for (int round = 0; round < ROUNDS; round++) {
        int root = round % ranks, key = thread * ROUNDS + round;
        if (rank == root)
            fill(values, COUNT, key);
        MPI_Bcast(values, COUNT, MPI_INT, root, comm_of[thread]);
        expect_filled("MPI_Bcast", values, COUNT, key);
    }
    return NULL;
}

SCENARIO(one_tag) { on_every_thread(exchange_on_one_tag); }

SCENARIO(own_communicators) {
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comm_of[i]);
    on_every_thread(broadcast_on_own_communicator);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comm_of[i]);
}

static MPI_Request posted[THREADS];
static int boxes[THREADS][COUNT];

static void *complete_posted(void *number) {
    int thread = *(int *)number, out[COUNT];
    fill(out, COUNT, thread);
    MPI_Send(out, COUNT, MPI_INT, right, thread + 1, WORLD);
    MPI_Wait(&posted[thread], MPI_STATUS_IGNORE);
    expect_filled("MPI_Irecv", boxes[thread], COUNT, thread);
    return NULL;
}

SCENARIO(completed_by_another_thread) {
    for (int i = 0; i < THREADS; i++)
        MPI_Irecv(boxes[i], COUNT, MPI_INT, left, i + 1, WORLD, &posted[i]);
    on_every_thread(complete_posted);
}

static void *await_cancellation(void *request) {
    int cancelled;
    MPI_Status status;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    expect("MPI_Cancel", cancelled);
    return NULL;
}

/* This is how a program ends a thread that listens for messages. */
SCENARIO(cancelled_by_another_thread) {
    enum { UNSENT_TAG = 99, HEAD_START_MICROSECONDS = 20 * 1000 };
    pthread_t listener;
    MPI_Request request;
    MPI_Irecv(boxes[0], COUNT, MPI_INT, left, UNSENT_TAG, WORLD, &request);
    MPI_Request copy = request;
    expect("pthread_create", pthread_create(&listener, NULL, await_cancellation, &request) == 0);
    usleep(HEAD_START_MICROSECONDS);
    MPI_Cancel(&copy);
    pthread_join(listener, NULL);
}
