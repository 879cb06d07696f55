/* Nonblocking atomics and signals, and waits on several words. Open MPI 5 has only their names, so this
 * program links to the stand-in in standin/. */
#include "pes.h"

enum { MOST_PES = 16 };

SYMMETRIC_SCENARIO(nonblocking_atomics) {
    int old[4];
    shmem_int_atomic_fetch_add_nbi(&old[0], exposed + HERE, 5, right);
    shmem_int_atomic_fetch_inc_nbi(&old[1], exposed + HERE + 1, right);
    shmem_int_atomic_compare_swap_nbi(&old[2], exposed + HERE + 2, BLANK, 9, right);
    shmem_quiet();
    shmem_int_atomic_fetch_nbi(&old[3], exposed + HERE + 2, right);
    shmem_barrier_all();
    expect_equal("the old values", old, (int[]){BLANK, BLANK, BLANK, 9}, LENGTH(old));
    expect_equal("the new values", exposed + HERE, (int[]){BLANK + 5, BLANK + 1, 9}, 3);
}

SYMMETRIC_SCENARIO(nonblocking_signal) {
    uint64_t *signal = (uint64_t *)(exposed + FLAG);
    shmem_int_put_signal_nbi(exposed + HERE, out, SMALL, signal, 7, SHMEM_SIGNAL_SET, right);
    while (shmem_signal_fetch(signal) != 7)
        continue;
    shmem_int_get(in, exposed + HERE, SMALL, rank);
    expect_filled("shmem_int_put_signal_nbi", in, SMALL, left);
}

/* Every PE puts its data on PE 0 and raises a flag of its own there. PE 0 reads only what a flag announced.
 */
static int *flags, taken[MOST_PES], values[MOST_PES];

static void take(size_t pe) {
    if (pe == SIZE_MAX || taken[pe])
        return;
    shmem_int_get(in, exposed + HERE + pe * SMALL, SMALL, rank);
    expect_filled("shmem_int_put", in, SMALL, pe);
    taken[pe] = 1;
}

static void take_all(int found) {
    for (int pe = 0; pe < ranks && found; pe++)
        take(pe);
}

static size_t indices[MOST_PES];

static void take_some(size_t found) {
    for (size_t i = 0; i < found; i++)
        take(indices[i]);
}

static bool all_taken(void) {
    for (int pe = 0; pe < ranks; pe++)
        if (!taken[pe])
            return false;
    return true;
}

static void announce(void) {
    next_round();
    flags = exposed + FLAG;
    for (int pe = 0; pe < ranks; pe++)
        taken[pe] = 0, values[pe] = pe + 1;
    shmem_int_put(exposed + HERE + rank * SMALL, out, SMALL, 0);
    shmem_fence();
    shmem_int_atomic_set(flags + rank, rank + 1, 0);
}

#define GATHER(step)                                                                                         \
    for (announce(); rank == 0 && !all_taken();)                                                             \
    step

#define ABOVE_ZERO taken, SHMEM_CMP_GT, 0
#define AS_LISTED taken, SHMEM_CMP_EQ, values

SYMMETRIC_SCENARIO(waits) {
    GATHER((shmem_int_wait_until_all(flags, ranks, ABOVE_ZERO), take_all(true)));
    GATHER((shmem_int_wait_until_all_vector(flags, ranks, AS_LISTED), take_all(true)));
    GATHER(take(shmem_int_wait_until_any(flags, ranks, ABOVE_ZERO)));
    GATHER(take(shmem_int_wait_until_any_vector(flags, ranks, AS_LISTED)));
    GATHER(take_some(shmem_int_wait_until_some(flags, ranks, indices, ABOVE_ZERO)));
    GATHER(take_some(shmem_int_wait_until_some_vector(flags, ranks, indices, AS_LISTED)));
}

SYMMETRIC_SCENARIO(tests) {
    GATHER(take_all(shmem_int_test_all(flags, ranks, ABOVE_ZERO)));
    GATHER(take_all(shmem_int_test_all_vector(flags, ranks, AS_LISTED)));
    GATHER(take(shmem_int_test_any(flags, ranks, ABOVE_ZERO)));
    GATHER(take(shmem_int_test_any_vector(flags, ranks, AS_LISTED)));
    GATHER(take_some(shmem_int_test_some(flags, ranks, indices, ABOVE_ZERO)));
    GATHER(take_some(shmem_int_test_some_vector(flags, ranks, indices, AS_LISTED)));
}

SYMMETRIC_SCENARIO(nothing_to_watch) {
    const int ignored[] = {1, 1};
    flags = exposed + FLAG;
    shmem_int_wait_until_all(flags, 2, ignored, SHMEM_CMP_GT, 0);
    expect("shmem_int_wait_until_any",
           shmem_int_wait_until_any(flags, 2, ignored, SHMEM_CMP_GT, 0) == SIZE_MAX);
    expect("shmem_int_wait_until_some",
           shmem_int_wait_until_some(flags, 0, indices, NULL, SHMEM_CMP_GT, 0) == 0);
    expect("shmem_int_test_all", shmem_int_test_all(flags, 2, NULL, SHMEM_CMP_GT, 0) == 0);
}
