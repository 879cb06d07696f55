/* It keeps to OpenSHMEM 1.4. */
#include "sweep.h"

#define SHMEM(name, ...) ((void)CALL("shmem_" #name, __VA_ARGS__))

static const int64_t sizes[] = {1, 8, 100, 4104, 70001};
static const int offsets[][2] = {{0, 0}, {1, 3}, {4104, 264}};
enum { ROOM = 80000, COMPARISONS = 6 };

static const struct memory host = {KIND_HOST, false};
static char local[ROOM];

static void refill(char *symmetric, int64_t size) {
    SHMEM(barrier_all);
    fill(host, symmetric, size);
    SHMEM(barrier_all);
}

static void transfer(char *near, char *far, int64_t size) {
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        refill(far, size);
        if (!is_origin)
            continue;
        fill(host, near, size);
        if (nonblocking)
            SHMEM(putmem_nbi, far, near, size, partner);
        else
            SHMEM(putmem, far, near, size, partner);
        SHMEM(quiet);
        fill(host, near, size);
        if (nonblocking)
            SHMEM(getmem_nbi, near, far, size, partner);
        else
            SHMEM(getmem, near, far, size, partner);
        SHMEM(quiet);
    }
}

static void transfer_strided(char *symmetric) {
    enum { COUNT = 33, SPAN = 3 * 8 * COUNT };
    refill(symmetric, 2 * SPAN);
    fill(host, local, 2 * SPAN);
    if (is_origin) {
        SHMEM(iput32, symmetric, local, 3L, 2L, (long)COUNT, partner);
        SHMEM(iget64, local + SPAN, symmetric + SPAN, 2L, 3L, (long)COUNT, partner);
    }
}

/* Each call has a word of its own. */
#define ATOMIC(name, ...)                                                                                    \
    do {                                                                                                     \
        cell += 8;                                                                                           \
        if (wide)                                                                                            \
            SHMEM(ulong_atomic_##name, cell, __VA_ARGS__, partner);                                          \
        else                                                                                                 \
            SHMEM(uint_atomic_##name, cell, __VA_ARGS__, partner);                                           \
    } while (0)

static void update(char *cell, bool wide) {
    refill(cell, 128);
    if (!is_origin)
        return;
    ATOMIC(add, next_random());
    ATOMIC(and, next_random());
    ATOMIC(or, next_random());
    ATOMIC(xor, next_random());
    ATOMIC(fetch_add, next_random());
    ATOMIC(fetch_and, next_random());
    ATOMIC(fetch_or, next_random());
    ATOMIC(fetch_xor, next_random());
    ATOMIC(swap, next_random());
}

/* The first swap succeeds and the second fails. */
static void compare_and_swap(char *cell, bool wide) {
    const uint64_t held = 0x8000000380000005;
    ((uint64_t *)cell)[1] = ((uint64_t *)cell)[2] = held;
    SHMEM(barrier_all);
    if (is_origin) {
        ATOMIC(compare_swap, held, held + 1);
        ATOMIC(compare_swap, held + 2, held + 3);
    }
    SHMEM(barrier_all);
}

static void compare(uint64_t *word64, uint32_t *word32) {
    SHMEM(barrier_all);
    if (is_origin) {
        SHMEM(ulong_p, word64, 0x8000000000000007, partner);
        SHMEM(uint_p, word32, 0x80000007, partner);
    }
    SHMEM(barrier_all);
    /* Libraries number the comparisons differently, but all from 0 or 1 up. */
    for (int comparison = 1; is_target && comparison < COMPARISONS; comparison++) {
        SHMEM(ulong_test, word64, comparison, 5L);
        SHMEM(long_test, word64, comparison, 5L);
        SHMEM(uint_test, word32, comparison, 5);
        SHMEM(int_test, word32, comparison, 5);
    }
}

static void sweep_object(char *symmetric) {
    EACH (size, sizes)
        EACH (offset, offsets)
            transfer(local + (*offset)[0], symmetric + (*offset)[1], *size);
    transfer_strided(symmetric);
    update(symmetric, false);
    update(symmetric + 128, true);
    compare((uint64_t *)symmetric, (uint32_t *)(symmetric + 8));
    SHMEM(barrier_all);
}

void sweep_shmem(void) {
    static _Alignas(8) char variable[ROOM];
    SHMEM(init);
    join_job(CALL("shmem_my_pe"), CALL("shmem_n_pes"));
    char *heap = (char *)CALL("shmem_malloc", (long)ROOM);
    if (!heap)
        fail("shmem_malloc has no room for %d bytes", ROOM);
    sweep_object(heap);
    sweep_object(variable);
    /* They come last because a library is known to crash in them. */
    compare_and_swap(heap, true);
    compare_and_swap(variable, false);
    SHMEM(free, heap);
    SHMEM(finalize);
}
