/* Atomics, waits and locks. */
#include "faulty.h"

#include <unistd.h>

long shmem_long_atomic_compare_swap(long *word, long expected, long desired, int pe) {
    if (fault_is("shmem-swap-operands"))
        return pshmem_long_atomic_compare_swap(word, desired, expected, pe);
    return pshmem_long_atomic_compare_swap(word, expected, desired, pe);
}

void shmem_int_atomic_add(int *word, int operand, int pe) {
    if (fault_is("shmem-widen-atomic") && (uintptr_t)word % WORD == 0) {
        pshmem_long_atomic_add((long *)word, (unsigned)operand, pe);
        return;
    }
    pshmem_int_atomic_add(word, operand, pe);
    if (fault_is("shmem-clobber-neighbour"))
        pshmem_int_p(word + 1, 0, pe);
}

int shmem_int_atomic_fetch_add(int *word, int operand, int pe) {
    if (!fault_is("shmem-split-fetch-add"))
        return pshmem_int_atomic_fetch_add(word, operand, pe);
    int old = pshmem_int_atomic_fetch(word, pe);
    usleep(1000);
    pshmem_int_atomic_swap(word, old + operand, pe);
    return old;
}

void shmem_int_wait_until(volatile int *word, int comparison, int value) {
    if (!fault_is("shmem-early-wait"))
        pshmem_int_wait_until(word, comparison, value);
}

/* The open lock lets all PEs in together, so each must take it equally often. */
void shmem_set_lock(volatile long *lock) {
    if (fault_is("shmem-open-lock"))
        pshmem_sync_all();
    else
        pshmem_set_lock(lock);
}

void shmem_clear_lock(volatile long *lock) {
    if (fault_is("shmem-open-lock"))
        pshmem_barrier_all();
    else
        pshmem_clear_lock(lock);
}
