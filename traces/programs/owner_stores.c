/* Legal loads and stores by a window's owner, which the recorder cannot see and must allow for. Two ranks. */
#include "window.h"

enum { COUNT = 8, ROUNDS = 20, FLAG = 0, DATA = 16 };

static int local[COUNT];

static void put_data(int round) {
    fill(local, COUNT, round);
    MPI_Put(local, COUNT, MPI_INT, 1, DATA, COUNT, MPI_INT, window);
}

static void consume_data(int round) {
    expect_filled("data", exposed + DATA, COUNT, round);
    blank(exposed + DATA, COUNT);
}

static void produce(int round) {
    int raised = 1, arrived;
    if (rank == 0) {
        put_data(round);
        MPI_Win_flush(1, window);
        MPI_Accumulate(&raised, 1, MPI_INT, 1, FLAG, 1, MPI_INT, MPI_REPLACE, window);
        MPI_Win_flush(1, window);
        await(1);
        return;
    }
    while (*(volatile int *)&exposed[FLAG] != raised) {
        MPI_Iprobe(0, 0, WORLD, &arrived, MPI_STATUS_IGNORE);
        MPI_Win_sync(window);
    }
    consume_data(round);
    exposed[FLAG] = BLANK;
    MPI_Win_sync(window);
    notify(0);
}

/* The owner may wipe both the flag and the data before any look has seen them. */
WINDOW_SCENARIO(flag_polled_then_reset) {
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < ROUNDS; round++)
        produce(round);
    MPI_Win_unlock_all(window);
}

WINDOW_SCENARIO(consumed_between_fences) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_fence(0, window);
        if (rank == 0)
            put_data(round);
        MPI_Win_fence(0, window);
        if (rank == 1)
            consume_data(round);
    }
}

/* The owner restarts a counter with a plain store, so the values that the atomics return repeat. */
WINDOW_SCENARIO(counter_reset_under_lock) {
    for (int round = 0; round < ROUNDS; round++) {
        int one = 1, old;
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        MPI_Fetch_and_op(&one, &old, MPI_INT, 1, FLAG, MPI_SUM, window);
        MPI_Win_unlock(1, window);
        expect("ticket", old < BLANK + ranks);
        MPI_Barrier(WORLD);
        blank_window();
    }
}

/* Rank 0 stores straight into rank 1's part of a shared window, over what it put there, and gets it back. */
SCENARIO(direct_stores_to_a_shared_window) {
    int *remote, unit;
    MPI_Aint size;
    MPI_Win_allocate_shared(WINDOW_INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_shared_query(window, 1, &size, &unit, &remote);
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) {
            put_data(ROUNDS + round);
            MPI_Win_flush(1, window);
            fill(remote + DATA, COUNT, round);
            MPI_Win_sync(window);
            MPI_Get(local, COUNT, MPI_INT, 1, DATA, COUNT, MPI_INT, window);
            MPI_Win_flush(1, window);
            expect_filled("fetched values", local, COUNT, round);
        }
        MPI_Barrier(WORLD);
        MPI_Win_sync(window);
        expect_filled("data", remote + DATA, COUNT, round);
        MPI_Barrier(WORLD);
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

WINDOW_SCENARIO(message_received_into_the_window) {
    fill(local, COUNT, rank);
    MPI_Sendrecv(local, COUNT, MPI_INT, right, 0, exposed + DATA, COUNT, MPI_INT, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    blank(local, COUNT);
    MPI_Win_fence(0, window);
    MPI_Get(local, COUNT, MPI_INT, right, DATA, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    expect_filled("fetched values", local, COUNT, rank);
}
