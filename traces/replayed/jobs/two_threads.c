/* Two threads of each rank make communicators and windows at once, so their calls return in different
 * orders on different ranks. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { ROUNDS = 3 };

/* MPI_Comm_dup copies attributes once the ranks have met, so this makes it return late. */
static int dawdle(MPI_Comm comm, int key, void *state, void *in, void *out, int *is_copied) {
    (void)comm, (void)key, (void)state, (void)in, (void)out;
    usleep(20000);
    *is_copied = 0;
    return MPI_SUCCESS;
}

static void *work(void *parent) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Win window;
        int rank, size, exposed = 0;
        MPI_Comm_dup(*(MPI_Comm *)parent, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, comm, &window);
        MPI_Win_fence(0, window);
        MPI_Put(&round, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        MPI_Win_free(&window);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

int main(void) {
    MPI_Comm parents[2];
    pthread_t other;
    int provided, rank, key;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_create_keyval(dawdle, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(parents[rank % 2], key, NULL);
    pthread_create(&other, NULL, work, &parents[1]);
    work(&parents[0]);
    pthread_join(other, NULL);
    puts("RIGHT");
    MPI_Finalize();
    return 0;
}
