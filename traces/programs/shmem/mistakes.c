/* Errors that a program can make with OpenSHMEM, each with its legal twin. Two PEs; PE 1 is the target, also
 * of its own operations. */
#include "pes.h"

enum { TARGET = 1, BESIDE = HERE + SMALL };

static void put(int place) { shmem_int_put(exposed + place, out, SMALL, TARGET); }
static void get(int place) { shmem_int_get(in, exposed + place, SMALL, TARGET); }

SYMMETRIC_SCENARIO(overlapping_puts) { put(rank == 0 ? HERE : BESIDE - mistake); }

SYMMETRIC_SCENARIO(overlapping_strided_puts) {
    shmem_int_iput(exposed + HERE + rank * (mistake ? 2 : 1), out, 2, 1, SMALL, TARGET);
}

SYMMETRIC_SCENARIO(put_against_get) { (mistake && rank == 0 ? put : get)(HERE); }

SYMMETRIC_SCENARIO(put_against_atomic) {
    if (mistake && rank == 0)
        put(HERE);
    else
        shmem_int_atomic_add(exposed + HERE, 3, TARGET);
}

SYMMETRIC_SCENARIO(atomics_of_two_sizes) {
    if (mistake && rank == 0)
        shmem_long_atomic_add((long *)(exposed + HERE), 3, TARGET);
    else
        shmem_int_atomic_add(exposed + HERE, 3, TARGET);
}

SYMMETRIC_SCENARIO(puts_without_a_fence) {
    if (rank != 0)
        return;
    put(HERE);
    if (!mistake)
        shmem_fence();
    shmem_int_put(exposed + HERE, out + SMALL, SMALL, TARGET);
}

/* A fence orders puts among themselves, but not a get after them. */
SYMMETRIC_SCENARIO(get_before_the_put_completes) {
    if (rank != 0)
        return;
    put(HERE);
    (mistake ? shmem_fence : shmem_quiet)();
    get(HERE);
}

SYMMETRIC_SCENARIO(sync_instead_of_a_barrier) {
    if (rank == 0)
        put(HERE);
    (mistake ? shmem_sync_all : shmem_barrier_all)();
    if (rank == TARGET)
        get(HERE);
}

SYMMETRIC_SCENARIO(flag_without_a_fence) {
    if (rank == TARGET) {
        shmem_int_wait_until(exposed + FLAG, SHMEM_CMP_EQ, 1);
        get(HERE);
        return;
    }
    put(HERE);
    if (!mistake)
        shmem_fence();
    shmem_int_atomic_set(exposed + FLAG, 1, TARGET);
}

SYMMETRIC_SCENARIO(quiet_of_another_context) {
    shmem_ctx_t context;
    expect("shmem_ctx_create", shmem_ctx_create(0, &context) == 0);
    if (rank == 0) {
        shmem_ctx_int_put(context, exposed + HERE, out, SMALL, TARGET);
        shmem_ctx_quiet(mistake ? SHMEM_CTX_DEFAULT : context);
        get(HERE);
    }
    shmem_barrier_all();
    shmem_ctx_destroy(context);
}

SYMMETRIC_SCENARIO(gets_into_one_buffer) {
    shmem_int_get_nbi(in, exposed + HERE, SMALL, TARGET);
    shmem_int_get_nbi(in + SMALL - mistake, exposed + BESIDE, SMALL, TARGET);
}

SYMMETRIC_SCENARIO(put_source_changed) {
    if (rank == 0)
        shmem_int_put_nbi(exposed + HERE, out, SMALL, TARGET);
    if (!mistake)
        shmem_quiet();
    out[3] = 0;
}

/* The next object keeps the overrun harmless, but for the allocator's own words before it. */
SCENARIO(past_the_end_of_the_object) {
    int *object = shmem_malloc(BYTES(SMALL)), *next = shmem_malloc(BYTES(SMALL));
    if (rank == 0)
        shmem_int_get(in, object, SMALL + 8 * mistake, TARGET);
    shmem_free(next);
    shmem_free(object);
}

SCENARIO(after_the_release) {
    int *object = shmem_malloc(BYTES(LARGE));
    if (rank == 0 && !mistake)
        shmem_int_get(in, object + HERE, SMALL, TARGET);
    shmem_free(object);
    if (rank == 0 && mistake)
        shmem_int_get(in, object + HERE, SMALL, TARGET);
    shmem_barrier_all();
}

SYMMETRIC_SCENARIO(misaligned_atomic) {
    if (rank == 0)
        shmem_long_atomic_add((long *)(exposed + HERE + (mistake ? 1 : 2)), 3, TARGET);
}

SYMMETRIC_SCENARIO(different_operators) {
    fill(exposed + HERE, SMALL, rank);
    shmem_barrier_all();
    (mistake && rank == 0 ? shmem_int_max_to_all : shmem_int_sum_to_all)(
        exposed + BESIDE, exposed + HERE, SMALL, 0, 0, ranks, exposed + BESIDE + SMALL, fresh_sync());
}
