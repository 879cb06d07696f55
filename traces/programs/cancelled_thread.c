/* A thread with a pending cancellation makes enough calls to fill the journal's ring. This is for one rank,
 * whose library then passes no cancellation point. */
#include "scenario.h"

#include <pthread.h>

enum { COUNT = 256, ROUNDS = 1000 };

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = MPI_THREAD_SERIALIZED; }

static pthread_barrier_t cancelled;

static void chat(void) {
    int sent[COUNT], received[COUNT];
    for (int round = 0; round < ROUNDS; round++) {
        fill(sent, COUNT, round);
        MPI_Sendrecv(sent, COUNT, MPI_INT, rank, 0, received, COUNT, MPI_INT, rank, 0, WORLD,
                     MPI_STATUS_IGNORE);
    }
}

static void *chat_once_cancelled(void *unused) {
    pthread_barrier_wait(&cancelled);
    chat();
    pthread_testcancel();
    return unused;
}

SCENARIO(cancels_a_thread) {
    pthread_t thread;
    void *result;
    pthread_barrier_init(&cancelled, NULL, 2);
    pthread_create(&thread, NULL, chat_once_cancelled, NULL);
    pthread_cancel(thread);
    pthread_barrier_wait(&cancelled);
    pthread_join(thread, &result);
    expect("the cancellation", result == PTHREAD_CANCELED);
    chat();
}
