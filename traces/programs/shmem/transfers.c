/* Puts and gets. Every PE accesses the one on its right. */
#include "pes.h"

static void offer(int count) {
    next_round();
    fill(exposed + HERE, count, rank);
    shmem_barrier_all();
}

SYMMETRIC_SCENARIO(put_and_barrier) {
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_barrier_all();
    expect_put("shmem_int_put", SMALL);
    shmem_barrier_all();
}

/* A sync completes nothing. */
SYMMETRIC_SCENARIO(put_quiet_and_sync) {
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_quiet();
    shmem_sync_all();
    expect_put("shmem_int_put", SMALL);
    shmem_sync_all();
}

SYMMETRIC_SCENARIO(put_quiet_and_get) {
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_quiet();
    shmem_int_get(in, exposed + HERE, SMALL, right);
    expect_filled("shmem_int_get", in, SMALL, rank);
}

SYMMETRIC_SCENARIO(put_fence_and_flag) {
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_fence();
    shmem_int_p(exposed + FLAG, 1, right);
    shmem_int_wait_until(exposed + FLAG, SHMEM_CMP_EQ, 1);
    expect_put("shmem_int_put", SMALL);
    shmem_sync_all();
}

SYMMETRIC_SCENARIO(put_fence_and_put) {
    shmem_int_put(exposed + HERE, out + SMALL, SMALL, right);
    shmem_fence();
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_barrier_all();
    expect_put("shmem_int_put", SMALL);
}

/* A blocking put frees its source, though the data may still be on its way. */
SYMMETRIC_SCENARIO(source_reused_before_the_quiet) {
    shmem_int_put(exposed + HERE, out, LARGE, right);
    fill(out, LARGE, ranks);
    shmem_barrier_all();
    expect_put("shmem_int_put", LARGE);
}

SYMMETRIC_SCENARIO(one_get) {
    offer(SMALL);
    shmem_int_get(in, exposed + HERE, SMALL, right);
    expect_filled("shmem_int_get", in, SMALL, right);
}

SYMMETRIC_SCENARIO(nonblocking_get) {
    offer(SMALL);
    shmem_int_get_nbi(in, exposed + HERE, SMALL, right);
    shmem_quiet();
    expect_filled("shmem_int_get_nbi", in, SMALL, right);
    shmem_sync_all();
}

SYMMETRIC_SCENARIO(strided) {
    enum { FROM = 2, TO = 3 };
    shmem_int_iput(exposed + HERE, out, TO, FROM, SMALL, right);
    /* Another put fills a gap of the first. */
    shmem_int_p(exposed + HERE + 1, 7, right);
    shmem_barrier_all();
    shmem_int_iget(in, exposed + HERE, FROM, TO, SMALL, right);
    for (int i = 0; i < SMALL; i++) {
        expect("shmem_int_iput", exposed[HERE + i * TO] == pattern(left, i * FROM));
        expect("shmem_int_iget", in[i * FROM] == out[i * FROM] && in[i * FROM + 1] == BLANK);
    }
}

/* The data goes out and comes back, by the plain and the nonblocking calls. */
#define ROUND_TRIP(put, get, T, size)                                                                        \
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {                                              \
        int count = BYTES(SMALL) / (size);                                                                   \
        next_round();                                                                                        \
        (nonblocking ? put##_nbi : put)((T *)(exposed + HERE), (T *)out, count, right);                      \
        shmem_barrier_all();                                                                                 \
        expect_put(#put, SMALL);                                                                             \
        (nonblocking ? get##_nbi : get)((T *)in, (T *)(exposed + HERE), count, right);                       \
        shmem_quiet();                                                                                       \
        expect_filled(#get, in, SMALL, rank);                                                                \
    }

#define STRIDED_TRIP(put, get, T, size)                                                                      \
    next_round();                                                                                            \
    put((T *)(exposed + HERE), (T *)out, 2, 1, BYTES(SMALL) / (size), right);                                \
    shmem_barrier_all();                                                                                     \
    get((T *)in, (T *)(exposed + HERE), 1, 2, BYTES(SMALL) / (size), right);                                 \
    expect_filled(#get, in, SMALL, rank);

#define SIZED(bits)                                                                                          \
    ROUND_TRIP(shmem_put##bits, shmem_get##bits, void, bits / 8)                                             \
    STRIDED_TRIP(shmem_iput##bits, shmem_iget##bits, void, bits / 8)

SYMMETRIC_SCENARIO(every_size) {
    ROUND_TRIP(shmem_putmem, shmem_getmem, void, 1);
    SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128);
}

#define ONE_ELEMENT(name, T)                                                                                 \
    next_round();                                                                                            \
    shmem_##name##_p((T *)(exposed + HERE), (T)(-5 - rank) / 2, right);                                      \
    shmem_barrier_all();                                                                                     \
    expect("shmem_" #name "_g", shmem_##name##_g((T *)(exposed + HERE), right) == (T)(-5 - rank) / 2);

#define TYPED(name, T)                                                                                       \
    ROUND_TRIP(shmem_##name##_put, shmem_##name##_get, T, sizeof(T))                                         \
    STRIDED_TRIP(shmem_##name##_iput, shmem_##name##_iget, T, sizeof(T))                                     \
    ONE_ELEMENT(name, T)

SYMMETRIC_SCENARIO(every_type) {
    TYPED(char, char);
    TYPED(ushort, unsigned short);
    TYPED(long, long);
    TYPED(uint8, uint8_t);
    TYPED(int64, int64_t);
    TYPED(size, size_t);
    TYPED(float, float);
    TYPED(double, double);
    TYPED(longdouble, long double);
}

SYMMETRIC_SCENARIO(large_and_empty) {
    shmem_putmem(exposed + HERE, out, 0, right);
    shmem_getmem(in, exposed + HERE, 0, right);
    shmem_int_put_nbi(exposed + HERE, out, LARGE, right);
    shmem_barrier_all();
    expect_put("shmem_int_put_nbi", LARGE);
    shmem_int_get_nbi(in, exposed + HERE, LARGE, right);
    shmem_barrier_all();
    expect_filled("shmem_int_get_nbi", in, LARGE, rank);
}

SYMMETRIC_SCENARIO(to_itself) {
    shmem_int_put(exposed + HERE, out, SMALL, rank);
    shmem_quiet();
    shmem_int_get(exposed + HERE + SMALL, exposed + HERE, SMALL, rank);
    expect_filled("shmem_int_get", exposed + HERE + SMALL, SMALL, rank);
}

/* What a PE got is then put on, and got from it. */
SYMMETRIC_SCENARIO(between_symmetric_buffers) {
    int *copy = exposed + HERE + 2 * SMALL, *second_copy = copy + 2 * SMALL;
    offer(SMALL);
    shmem_int_get(copy, exposed + HERE, SMALL, right);
    shmem_int_put(second_copy, copy, SMALL, right);
    shmem_barrier_all();
    expect_filled("shmem_int_put", second_copy, SMALL, rank);
    shmem_int_get(in, copy, SMALL, left);
    expect_filled("shmem_int_get", in, SMALL, rank);
}

SYMMETRIC_SCENARIO(contexts) {
    shmem_ctx_t first, second;
    expect("shmem_ctx_create", shmem_ctx_create(0, &first) == 0);
    expect("shmem_ctx_create", shmem_ctx_create(SHMEM_CTX_PRIVATE, &second) == 0);
    shmem_barrier_all();
    shmem_ctx_int_put(first, exposed + HERE, out + SMALL, SMALL, right);
    shmem_ctx_fence(first);
    shmem_ctx_putmem_nbi(first, exposed + HERE, out, BYTES(SMALL), right);
    shmem_ctx_int_iput(second, exposed + HERE + SMALL, out + SMALL, 1, 1, SMALL, right);
    shmem_ctx_int_p(SHMEM_CTX_DEFAULT, exposed + FLAG, 5, right);
    shmem_ctx_quiet(first);
    shmem_ctx_int_get(second, in, exposed + HERE, SMALL, right);
    expect_filled("shmem_ctx_int_get", in, SMALL, rank);
    /* Destroying a context completes its operations. */
    shmem_ctx_destroy(second);
    shmem_barrier_all();
    expect_put("shmem_ctx_int_put", 2 * SMALL);
    expect("shmem_ctx_int_g", shmem_ctx_int_g(first, exposed + FLAG, right) == 5);
    shmem_ctx_destroy(first);
}

static void put_to_the_end_of(int *object, int ints) {
    shmem_barrier_all();
    shmem_int_put(object + ints - SMALL, out, SMALL, right);
    shmem_barrier_all();
    expect_filled("shmem_int_put", object + ints - SMALL, SMALL, left);
}

SCENARIO(every_allocator) {
    fill(out, SMALL, rank);
    int *zeroed = shmem_calloc(SMALL, sizeof(int)), *aligned = shmem_align(4096, BYTES(LARGE));
    expect("shmem_calloc", shmem_int_g(zeroed + 1, right) == 0);
    put_to_the_end_of(zeroed, SMALL);
    put_to_the_end_of(aligned, LARGE);
    int *grown = shmem_realloc(zeroed, BYTES(2 * LARGE));
    shmem_barrier_all();
    shmem_int_get(in, grown, SMALL, right);
    expect_filled("shmem_realloc", in, SMALL, rank);
    put_to_the_end_of(grown, 2 * LARGE);
    shmem_free(aligned);
    int *old_style = shmalloc(BYTES(3 * SMALL));
    put_to_the_end_of(old_style, 3 * SMALL);
    shfree(old_style);
    shmem_free(grown);
    shmem_free(NULL);
}

/* The barrier inside an allocation or a release is all that completes and orders these puts. */
SCENARIO(completed_by_the_allocator) {
    for (int round = 0; round < 3; round++) {
        fill(out, SMALL, round);
        int *object = shmem_malloc(BYTES(SMALL));
        shmem_int_put(object, out, SMALL, right);
        int *other = shmem_malloc(BYTES(SMALL));
        expect_filled("shmem_int_put", object, SMALL, round);
        shmem_int_put(other, out, SMALL, right);
        shmem_free(other);
        shmem_free(object);
    }
}

int initialised[SMALL] = {1, 2, 3};

SCENARIO(initialised_and_local_statics) {
    static long counter;
    expect("shmem_int_g", shmem_int_g(&initialised[2], right) == 3);
    shmem_long_p(&counter, rank + 1, right);
    shmem_int_p(&initialised[3], rank + 1, right);
    shmem_barrier_all();
    expect("shmem_long_p", counter == left + 1 && initialised[3] == left + 1);
}
