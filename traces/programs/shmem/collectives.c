/* The collectives of active sets. Each runs on all PEs, then on the odd ones. */
#include "pes.h"

#include <complex.h>

enum { COUNT = 6, SOURCE = HERE, DESTINATION = 1024, WORK = 2048 };

static struct { int start, log_stride, size, mine; } set;

static long *sync_array;
static int *source, *destination;

#define SET set.start, set.log_stride, set.size

static int member(int index) { return set.start + (index << set.log_stride); }

static void on_each_set(void (*run)(void)) {
    source = exposed + SOURCE, destination = exposed + DESTINATION;
    for (int odd = 0; odd < 2 && odd < ranks; odd++) {
        set.start = set.log_stride = odd;
        set.size = ranks >> odd;
        set.mine = rank >> odd;
        next_round();
        fill(source, DESTINATION - SOURCE, rank);
        sync_array = fresh_sync();
        shmem_barrier_all();
        if (member(set.mine) == rank)
            run();
    }
}

#define COLLECTIVE(name)                                                                                     \
    static void name##_on_set(void);                                                                         \
    SYMMETRIC_SCENARIO(name) { on_each_set(name##_on_set); }                                                 \
    static void name##_on_set(void)

/* Runs a collective of 32-bit elements, and another of 64-bit ones. `width` is in ints. */
#define SIZED_COLLECTIVE(name)                                                                               \
    static void name(int width);                                                                             \
    COLLECTIVE(name##32) { name(1); }                                                                        \
    COLLECTIVE(name##64) { name(2); }                                                                        \
    static void name(int width)

#define SIZED(name) (width == 1 ? shmem_##name##32 : shmem_##name##64)

/* The root's own destination stays as it was. */
SIZED_COLLECTIVE(broadcast) {
    int root = set.size - 1;
    SIZED(broadcast)(destination, source, COUNT, root, SET, sync_array);
    if (set.mine == root)
        expect_blank("shmem_broadcast", destination, COUNT * width);
    else
        expect_filled("shmem_broadcast", destination, COUNT * width, member(root));
}

SIZED_COLLECTIVE(fcollect) {
    SIZED(fcollect)(destination, source, COUNT, SET, sync_array);
    for (int i = 0; i < set.size; i++)
        expect_filled("shmem_fcollect", destination + i * COUNT * width, COUNT * width, member(i));
}

SIZED_COLLECTIVE(collect) {
    SIZED(collect)(destination, source, COUNT + set.mine, SET, sync_array);
    for (int i = 0, at = 0; i < set.size; at += (COUNT + i++) * width)
        expect_filled("shmem_collect", destination + at, (COUNT + i) * width, member(i));
}

static void expect_exchanged(const char *call, int width, int to_stride, int from_stride) {
    bool right_so_far = true;
    for (int i = 0; i < set.size; i++)
        for (int element = 0; element < COUNT; element++)
            right_so_far &= destination[(i * COUNT + element) * to_stride * width] ==
                            pattern(member(i), (set.mine * COUNT + element) * from_stride * width);
    expect(call, right_so_far);
}

SIZED_COLLECTIVE(alltoall) {
    SIZED(alltoall)(destination, source, COUNT, SET, sync_array);
    expect_exchanged("shmem_alltoall", width, 1, 1);
}

SIZED_COLLECTIVE(alltoalls) {
    SIZED(alltoalls)(destination, source, 3, 2, COUNT, SET, sync_array);
    expect_exchanged("shmem_alltoalls", width, 3, 2);
}

static int operand(int pe, int index) { return pattern(pe, index) % 19 - 7; }

#define SUM(a, b) ((a) + (b))
#define PRODUCT(a, b) ((a) * (b))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))

#define REDUCTION(name, T, combine, in_place)                                                                \
    COLLECTIVE(name) {                                                                                       \
        T *operands = (T *)source, *results = in_place ? operands : (T *)destination;                        \
        for (int i = 0; i < COUNT; i++)                                                                      \
            operands[i] = operand(rank, i);                                                                  \
        shmem_##name##_to_all(results, operands, COUNT, SET, (T *)(exposed + WORK), sync_array);             \
        bool right_so_far = true;                                                                            \
        for (int i = 0; i < COUNT; i++) {                                                                    \
            T want = operand(member(0), i);                                                                  \
            for (int other = 1; other < set.size; other++)                                                   \
                want = combine(want, (T)operand(member(other), i));                                          \
            right_so_far &= results[i] == want;                                                              \
        }                                                                                                    \
        expect("shmem_" #name "_to_all", right_so_far);                                                      \
    }

REDUCTION(int_sum, int, SUM, false)
REDUCTION(long_sum, long, SUM, true)
REDUCTION(short_prod, short, PRODUCT, false)
REDUCTION(longlong_min, long long, LEAST, false)
REDUCTION(float_max, float, MOST, false)
REDUCTION(double_sum, double, SUM, false)
REDUCTION(longdouble_min, long double, LEAST, true)
REDUCTION(complexd_prod, double complex, PRODUCT, false)
REDUCTION(complexf_sum, float complex, SUM, false)
REDUCTION(int_and, int, AND, false)
REDUCTION(short_or, short, OR, false)
REDUCTION(long_xor, long, XOR, false)

static void put_to_the_next_member(void) {
    shmem_int_put(destination, source, COUNT, member((set.mine + 1) % set.size));
}

static void expect_from_the_last_member(void) {
    expect_filled("shmem_int_put", destination, COUNT, member((set.mine + set.size - 1) % set.size));
}

COLLECTIVE(barrier) {
    put_to_the_next_member();
    shmem_barrier(SET, sync_array);
    expect_from_the_last_member();
}

COLLECTIVE(quiet_and_sync) {
    put_to_the_next_member();
    shmem_quiet();
    shmem_sync(set.start, set.log_stride, set.size, sync_array);
    expect_from_the_last_member();
}

/* A collective replaces what a put left, and another PE then reads it. */
SYMMETRIC_SCENARIO(put_collected_and_got) {
    source = exposed + SOURCE, destination = exposed + DESTINATION;
    fill(source, COUNT, rank);
    shmem_int_put(destination, out + COUNT, COUNT, right);
    shmem_barrier_all();
    shmem_fcollect32(destination, source, COUNT, 0, 0, ranks, fresh_sync());
    shmem_sync_all();
    shmem_int_get(in, destination, COUNT, right);
    expect_filled("shmem_int_get", in, COUNT, 0);
}
