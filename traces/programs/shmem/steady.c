/* A job to follow for long: ROUNDS rounds, each after a sleep of PAUSE microseconds. */
#include "../driver.h"

#include <shmem.h>
#include <unistd.h>

enum { COUNT = 16 };

SCENARIO(steady) {
    int *in = shmem_calloc(COUNT, sizeof(int)), *flag = shmem_calloc(1, sizeof(int));
    long *counter = shmem_calloc(1, sizeof(long));
    for (int round = 1; round <= setting("ROUNDS", 100); round++) {
        int out[COUNT];
        usleep(setting("PAUSE", 0));
        fill(out, COUNT, round);
        shmem_int_put(in, out, COUNT, right);
        shmem_fence();
        shmem_int_p(flag, round, right);
        shmem_int_wait_until(flag, SHMEM_CMP_EQ, round);
        expect_filled("put", in, COUNT, round);
        shmem_long_atomic_fetch_add(counter, 1, 0);
        shmem_barrier_all();
    }
}
