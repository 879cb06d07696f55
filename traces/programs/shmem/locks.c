/* The PEs take turns at a count on PE 0. */
#include "pes.h"

enum { TURNS = 8 };

/* Releasing a lock should complete the holder's puts, but in Open MPI 4 it does not. */
static void count_one_more(void) {
    shmem_int_p(exposed + HERE, shmem_int_g(exposed + HERE, 0) + 1, 0);
    shmem_quiet();
}

static void expect_every_turn_counted(void) {
    shmem_barrier_all();
    expect("the count", rank != 0 || exposed[HERE] == BLANK + TURNS * ranks);
}

SYMMETRIC_SCENARIO(locked) {
    static long lock;
    for (int turn = 0; turn < TURNS; turn++) {
        shmem_set_lock(&lock);
        if (turn == 0)
            pause_briefly();
        count_one_more();
        shmem_clear_lock(&lock);
    }
    expect_every_turn_counted();
}

SYMMETRIC_SCENARIO(locked_by_trying) {
    long *lock = (long *)(exposed + FLAG);
    *lock = 0;
    shmem_barrier_all();
    for (int turn = 0; turn < TURNS; turn++) {
        while (shmem_test_lock(lock) != 0)
            relax();
        count_one_more();
        shmem_clear_lock(lock);
    }
    expect_every_turn_counted();
}

SYMMETRIC_SCENARIO(spin_lock) {
    long *lock = (long *)(exposed + FLAG);
    for (int turn = 0; turn < TURNS; turn++) {
        while (shmem_long_atomic_compare_swap(lock, BLANK, rank, 0) != BLANK)
            relax();
        count_one_more();
        shmem_long_atomic_set(lock, BLANK, 0);
        shmem_quiet();
    }
    expect_every_turn_counted();
}
