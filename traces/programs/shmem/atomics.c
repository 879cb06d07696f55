/* Atomics. Unless it contends for PE 0, every PE works on the one to its right. */
#include "pes.h"

#define CELL(T) ((T *)(exposed + HERE))
#define CALL(name, op, ...) shmem_##name##_atomic_##op(__VA_ARGS__, right)
#define EXPECT_OLD(want, name, op, ...)                                                                      \
    expect("shmem_" #name "_atomic_" #op, CALL(name, op, __VA_ARGS__) == want)

/* Nothing orders one PE's posted atomics but a fence or a quiet. */
#define POST(name, op, ...) (CALL(name, op, __VA_ARGS__), shmem_quiet())

#define EXTENDED(name, T)                                                                                    \
    next_round();                                                                                            \
    POST(name, set, CELL(T), (T)-40);                                                                        \
    EXPECT_OLD((T)-40, name, swap, CELL(T), (T)10);                                                          \
    EXPECT_OLD((T)10, name, fetch, CELL(T))

/* Open MPI 4.1.4 smashes its own stack in a compare-and-swap of 32 bits. */
#define STANDARD(name, T)                                                                                    \
    EXTENDED(name, T);                                                                                       \
    POST(name, add, CELL(T), (T)-15);                                                                        \
    POST(name, inc, CELL(T));                                                                                \
    EXPECT_OLD((T)-4, name, fetch_add, CELL(T), 6);                                                          \
    EXPECT_OLD(2, name, fetch_inc, CELL(T));                                                                 \
    if (sizeof(T) == 8 || OSHMEM_MAJOR_VERSION >= 5) {                                                       \
        EXPECT_OLD(3, name, compare_swap, CELL(T), 4, 20);                                                   \
        EXPECT_OLD(3, name, compare_swap, CELL(T), 3, 30);                                                   \
        EXPECT_OLD(30, name, swap, CELL(T), 3);                                                              \
    }                                                                                                        \
    shmem_barrier_all();                                                                                     \
    expect("the last value", *CELL(T) == 3)

SYMMETRIC_SCENARIO(every_type) {
    STANDARD(int, int);
    STANDARD(uint, unsigned);
    STANDARD(long, long);
    STANDARD(ulonglong, unsigned long long);
    EXTENDED(float, float);
    EXTENDED(double, double);
}

#define POSTED_BITWISE(name, T)                                                                              \
    next_round();                                                                                            \
    POST(name, and, CELL(T), 0xf0);                                                                          \
    POST(name, or, CELL(T), 0x13c);                                                                          \
    POST(name, xor, CELL(T), 0x55);                                                                          \
    shmem_barrier_all();                                                                                     \
    expect("shmem_" #name "_atomic_xor", *CELL(T) == 0x1a9)

SYMMETRIC_SCENARIO(posted_bitwise) {
    POSTED_BITWISE(uint, unsigned);
    POSTED_BITWISE(int64, int64_t);
}

#define FETCHING_BITWISE(name, T)                                                                            \
    next_round();                                                                                            \
    EXPECT_OLD((T)BLANK, name, fetch_and, CELL(T), 0xf0);                                                    \
    EXPECT_OLD(0xf0, name, fetch_or, CELL(T), 0x13c);                                                        \
    EXPECT_OLD(0x1fc, name, fetch_xor, CELL(T), 0x55);                                                       \
    shmem_barrier_all();                                                                                     \
    expect("shmem_" #name "_atomic_fetch_xor", *CELL(T) == 0x1a9)

/* On the heap, UCX's shared memory gets these wrong: see real-bugs/shmem_fetch_bitwise.c. */
SCENARIO(fetching_bitwise_on_statics) {
    open_memory(STATICS);
    FETCHING_BITWISE(uint32, uint32_t);
    FETCHING_BITWISE(ulong, unsigned long);
    close_memory(STATICS);
}

SYMMETRIC_SCENARIO(deprecated_names) {
    long *cell = CELL(long);
    shmem_long_set(cell, 10, right);
    shmem_quiet();
    shmem_long_add(cell, 5, right);
    shmem_long_inc(cell, right);
    shmem_quiet();
    expect("shmem_long_fadd", shmem_long_fadd(cell, 3, right) == 16);
    expect("shmem_long_finc", shmem_long_finc(cell, right) == 19);
    expect("shmem_long_cswap", shmem_long_cswap(cell, 20, 30, right) == 20);
    expect("shmem_long_swap", shmem_long_swap(cell, 40, right) == 30);
    expect("shmem_long_fetch", shmem_long_fetch(cell, right) == 40);
}

SYMMETRIC_SCENARIO(on_a_context) {
    shmem_ctx_t context;
    expect("shmem_ctx_create", shmem_ctx_create(0, &context) == 0);
    shmem_barrier_all();
    shmem_ctx_long_atomic_add(context, CELL(long), 8, right);
    shmem_ctx_quiet(context);
    expect("shmem_ctx_long_atomic_compare_swap",
           shmem_ctx_long_atomic_compare_swap(context, CELL(long), BLANK + 8, 3, right) == BLANK + 8);
    shmem_barrier_all();
    shmem_ctx_destroy(context);
}

SYMMETRIC_SCENARIO(one_compare_and_swap) {
    EXPECT_OLD(BLANK, long, compare_swap, CELL(long), BLANK, out[0]);
    shmem_barrier_all();
    expect_filled("the new value", CELL(int), 1, left);
}

/* The sum carries out of its 32 bits. */
SYMMETRIC_SCENARIO(beside_a_neighbour) {
    fill(CELL(int) + 1, 1, rank);
    shmem_barrier_all();
    if (rank == 0)
        pause_briefly(); /* a neighbour that changes outside a call may be its owner's doing */
    shmem_int_atomic_add(CELL(int), 2, right);
    shmem_barrier_all();
    expect("the sum", *CELL(int) == BLANK + 2);
    expect_filled("the neighbour", CELL(int) + 1, 1, rank);
}

SYMMETRIC_SCENARIO(counter) {
    const int rounds = setting("ROUNDS", 50);
    for (int round = 0; round < rounds; round++) {
        shmem_int_atomic_fetch_add(CELL(int), 1, 0);
        if (round % 10 == 0)
            shmem_int_atomic_add(CELL(int), 0, 0);
    }
    shmem_barrier_all();
    expect("the count", rank != 0 || *CELL(int) == BLANK + rounds * ranks);
}

/* Alone, it updates a variable with no barrier after shmem_init. */
SCENARIO(first_call) {
    static int count = 40;
    shmem_int_atomic_add(&count, 2, right);
    shmem_barrier_all();
    expect("the count", count == 42);
}
