/* Rank 1 receives while another of its threads, which makes no MPI call, keeps storing. Two ranks. */
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { MESSAGES = 4, COUNT = 16, DELAY_MICROSECONDS = 20 * 1000 };

static _Alignas(256) struct {
    int values[COUNT];
    atomic_long neighbour;
    char margin[64];
    atomic_long distant;
    atomic_bool must_stop;
} row;

__attribute__((constructor)) static void ask_for_threads(void) { thread_level = MPI_THREAD_FUNNELED; }

static void *count_up(void *counter) {
    while (!row.must_stop)
        atomic_fetch_add((atomic_long *)counter, 1);
    return NULL;
}

/* Each message comes late, so that the thread runs during the receive even on one core. */
static void send_slowly(void) {
    for (int key = 0; key < MESSAGES; key++) {
        fill(row.values, COUNT, key);
        usleep(DELAY_MICROSECONDS);
        MPI_Ssend(row.values, COUNT, MPI_INT, 1, 0, WORLD);
    }
}

static void receive_while_counting(atomic_long *counter) {
    pthread_t thread;
    row.must_stop = false;
    expect("pthread_create", pthread_create(&thread, NULL, count_up, counter) == 0);
    for (int key = 0; key < MESSAGES; key++)
        MPI_Recv(row.values, COUNT, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    row.must_stop = true;
    pthread_join(thread, NULL);
}

SCENARIO(far_from_the_destination) { rank == 0 ? send_slowly() : receive_while_counting(&row.distant); }

SCENARIO(beside_the_destination) { rank == 0 ? send_slowly() : receive_while_counting(&row.neighbour); }

/* A grid whose rows are all alike. Each is periodic, so its last cell repeats its first. */
static _Alignas(256) double grid[2][COUNT];
static atomic_int steps_begun, steps_wrapped;

static double cell(int step, int column) { return step + (1 + column % (COUNT - 1)) / 7.1; }

static void *wrap_around(void *unused) {
    for (int step = 0; step < MESSAGES; step++) {
        while (steps_begun <= step)
            usleep(100);
        usleep(DELAY_MICROSECONDS / 4);
        grid[1][0] = grid[1][COUNT - 1];
        steps_wrapped++;
    }
    return unused;
}

/* The thread fills in the first cell of a row while the halo before that row arrives. */
SCENARIO(periodic_halo) {
    pthread_t thread;
    if (rank == 1)
        expect("pthread_create", pthread_create(&thread, NULL, wrap_around, NULL) == 0);
    for (int step = 0; step < MESSAGES; step++) {
        for (int column = rank; column < COUNT; column++)
            grid[1][column] = cell(step, column);
        steps_begun++;
        if (rank == 0) {
            usleep(DELAY_MICROSECONDS);
            MPI_Ssend(grid[1], COUNT, MPI_DOUBLE, 1, 0, WORLD);
            continue;
        }
        MPI_Recv(grid[0], COUNT, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        while (steps_wrapped <= step)
            usleep(100);
    }
    if (rank == 1)
        pthread_join(thread, NULL);
}
