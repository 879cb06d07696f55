/* Put with signal, which Open MPI has from version 5. */
#include "pes.h"

#define SIGNAL ((uint64_t *)(exposed + FLAG))

static void clear_signal(void) {
    next_round();
    *SIGNAL = 0;
    shmem_barrier_all();
}

static void await_data(const char *call, int count, uint64_t signal) {
    shmem_uint64_wait_until(SIGNAL, SHMEM_CMP_EQ, signal);
    expect_put(call, count);
    shmem_sync_all();
}

SYMMETRIC_SCENARIO(signal_set) {
    shmem_putmem_signal(exposed + HERE, out, BYTES(SMALL), SIGNAL, 7, SHMEM_SIGNAL_SET, right);
    await_data("shmem_putmem_signal", SMALL, 7);
}

/* Teams came with the same version. PE 0 is late, so the others must wait for it. */
SYMMETRIC_SCENARIO(late_put_and_sync) {
    if (rank == 0)
        pause_briefly();
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_quiet();
    if (setting("BY_TEAM", 0))
        shmem_team_sync(SHMEM_TEAM_WORLD);
    else
        shmem_sync_all();
    expect_put("shmem_int_put", SMALL);
    shmem_sync_all();
}

SYMMETRIC_SCENARIO(every_form) {
    clear_signal();
    shmem_int_put_signal(exposed + HERE, out, SMALL, SIGNAL, 3, SHMEM_SIGNAL_ADD, right);
    await_data("shmem_int_put_signal", SMALL, 3);
    clear_signal();
    shmem_put64_signal(exposed + HERE, out, SMALL / 2, SIGNAL, 4, SHMEM_SIGNAL_SET, right);
    await_data("shmem_put64_signal", SMALL, 4);
    clear_signal();
    shmem_ctx_putmem_signal(SHMEM_CTX_DEFAULT, exposed + HERE, out, 0, SIGNAL, 5, SHMEM_SIGNAL_ADD, right);
    await_data("shmem_ctx_putmem_signal", 0, 5);
}

SYMMETRIC_SCENARIO(gathered_by_signals) {
    clear_signal();
    shmem_int_put_signal(exposed + HERE + rank * SMALL, out, SMALL, SIGNAL, 1, SHMEM_SIGNAL_ADD, 0);
    if (rank != 0)
        return;
    shmem_uint64_wait_until(SIGNAL, SHMEM_CMP_GE, ranks);
    for (int pe = 0; pe < ranks; pe++)
        expect_filled("shmem_int_put_signal", exposed + HERE + pe * SMALL, SMALL, pe);
    blank(exposed + HERE, ranks * SMALL);
}

/* A signal is all that orders each put after the last one to the same place. */
SYMMETRIC_SCENARIO(round_the_ring) {
    clear_signal();
    for (int round = 1; round <= 10; round++) {
        fill(out, SMALL, round);
        if (rank == 0)
            shmem_int_put_signal(exposed + HERE, out, SMALL, SIGNAL, round, SHMEM_SIGNAL_SET, right);
        shmem_uint64_wait_until(SIGNAL, SHMEM_CMP_EQ, round);
        expect_filled("shmem_int_put_signal", exposed + HERE, SMALL, round);
        if (rank != 0)
            shmem_int_put_signal(exposed + HERE, exposed + HERE, SMALL, SIGNAL, round, SHMEM_SIGNAL_SET,
                                 right);
    }
}
