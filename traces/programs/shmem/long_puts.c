/* Puts of many blocks, each announced by a counter, as in a transpose. The flag that frees the mailbox is
 * cleared by its owner. */
#include "../driver.h"

#include <shmem.h>

enum { COUNT = 128 << 10, ROUNDS = 500 };

SCENARIO(long_puts) {
    static int out[COUNT];
    int *in = shmem_calloc(COUNT, sizeof(int)), *arrivals = shmem_calloc(1, sizeof(int));
    int *is_free = shmem_calloc(1, sizeof(int));
    shmem_barrier_all(); /* Open MPI's shmem_calloc may wipe a write that follows it at once */
    for (int round = 1; round <= ROUNDS; round++) {
        fill(out, COUNT, round);
        shmem_int_atomic_set(is_free, 1, left);
        shmem_int_wait_until(is_free, SHMEM_CMP_EQ, 1);
        *is_free = 0;
        shmem_int_put(in, out, COUNT, right);
        shmem_fence();
        shmem_int_atomic_inc(arrivals, right);
        shmem_int_wait_until(arrivals, SHMEM_CMP_EQ, round);
        expect_filled("put", in, COUNT, round);
    }
    shmem_barrier_all();
}
