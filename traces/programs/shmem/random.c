/* Random puts, gets and atomics without races. */
#include "pes.h"

#include "../random_accesses.h"

static void write_ints(const int *values, int count, int owner, int place, bool blocking) {
    if (blocking && count == 1)
        shmem_int_p(exposed + place, *values, owner);
    else
        (blocking ? shmem_int_put : shmem_int_put_nbi)(exposed + place, values, count, owner);
}

static void read_ints(int *values, int count, int owner, int place, bool blocking) {
    if (blocking && count == 1)
        *values = shmem_int_g(exposed + place, owner);
    else
        (blocking ? shmem_int_get : shmem_int_get_nbi)(values, exposed + place, count, owner);
}

static void add_int(int operand, int owner, int place, bool fetching) {
    if (fetching)
        shmem_int_atomic_fetch_add(exposed + place, operand, owner);
    else
        shmem_int_atomic_add(exposed + place, operand, owner);
}

static int swap_int(int value, int owner, int place) {
    return shmem_int_atomic_swap(exposed + place, value, owner);
}
static void order_writes(void) { shmem_fence(); }
static void complete_accesses(void) { shmem_quiet(); }

/* A barrier of the program's own: each PE counts itself in on every PE. */
static void count_and_wait(void) {
    static long arrivals[MOST_OWNERS], epochs;
    epochs++;
    for (int pe = 0; pe < ranks; pe++)
        shmem_long_atomic_inc(&arrivals[rank], pe);
    for (int pe = 0; pe < ranks; pe++)
        shmem_long_wait_until(&arrivals[pe], SHMEM_CMP_GE, epochs);
}

static void end_epoch(int way) {
    if (way % 3 != 0)
        shmem_quiet();
    (way % 3 == 0 ? shmem_barrier_all : way % 3 == 1 ? shmem_sync_all : count_and_wait)();
}

SYMMETRIC_SCENARIO(random_accesses) { run_random_accesses(); }
