/* Waits and tests on a word, and correct programs whose own loads and stores change symmetric memory. */
#include "pes.h"

enum { ROUNDS = 10 };

/* Each comparison is tried on each side of the value, and at it. */
#define COMPARE(name, T, value)                                                                              \
    do {                                                                                                     \
        T *word = (T *)(exposed + FLAG);                                                                     \
        next_round();                                                                                        \
        shmem_##name##_p(word, value, right);                                                                \
        shmem_##name##_wait_until(word, SHMEM_CMP_EQ, value);                                                \
        for (T other = value - 1; other <= value + 1; other++) {                                             \
            const struct {                                                                                   \
                int comparison, holds;                                                                       \
            } cases[] = {{SHMEM_CMP_EQ, value == other}, {SHMEM_CMP_NE, value != other},                     \
                         {SHMEM_CMP_GT, value > other},  {SHMEM_CMP_GE, value >= other},                     \
                         {SHMEM_CMP_LT, value < other},  {SHMEM_CMP_LE, value <= other}};                    \
            for (int i = 0; i < LENGTH(cases); i++) {                                                        \
                int holds = shmem_##name##_test(word, cases[i].comparison, other);                           \
                expect("shmem_" #name "_test", holds == cases[i].holds);                                     \
                if (holds)                                                                                   \
                    shmem_##name##_wait_until(word, cases[i].comparison, other);                             \
            }                                                                                                \
        }                                                                                                    \
    } while (0)

SYMMETRIC_SCENARIO(every_comparison) {
    COMPARE(short, short, 0);
    COMPARE(int, int, 0);
    COMPARE(long, long, -5000000000);
    COMPARE(ushort, unsigned short, 300);
    COMPARE(uint64, uint64_t, 5000000000);
}

/* The other PEs put only once PE 0 is surely waiting, or has wrongly stopped. */
SYMMETRIC_SCENARIO(one_wait) {
    if (rank == 0) {
        shmem_int_wait_until(exposed + FLAG, SHMEM_CMP_EQ, 1);
        expect("shmem_int_wait_until", exposed[FLAG] == 1);
    } else if (rank == 1) {
        pause_briefly();
        shmem_int_p(exposed + FLAG, 1, 0);
    }
}

/* Only the waits order the puts: each PE in turn replaces the data on PE 0. */
static void hand_over(void (*await)(int turn)) {
    for (int round = 0; round < ROUNDS; round++) {
        int turn = round * ranks + rank;
        if (turn > 0)
            await(turn);
        fill(out, SMALL, turn);
        shmem_int_put(exposed + HERE, out, SMALL, 0);
        if (!mistake)
            shmem_quiet();
        shmem_int_atomic_set(exposed + FLAG, turn + 1, right);
    }
    shmem_barrier_all();
    if (rank == 0)
        expect_filled("shmem_int_put", exposed + HERE, SMALL, ROUNDS * ranks - 1);
}

static void by_wait(int turn) { shmem_int_wait_until(exposed + FLAG, SHMEM_CMP_GE, turn); }

static void by_test(int turn) {
    while (!shmem_int_test(exposed + FLAG, SHMEM_CMP_EQ, turn))
        relax();
}

static void by_deprecated_wait(int turn) {
    shmem_int_wait(exposed + FLAG, turn > ranks ? turn - ranks : BLANK);
}

static void by_load(int turn) {
    while (__atomic_load_n(exposed + FLAG, __ATOMIC_ACQUIRE) != turn)
        relax();
}

static void by_fetch(int turn) {
    while (shmem_int_atomic_fetch(exposed + FLAG, rank) != turn)
        relax();
}

SYMMETRIC_SCENARIO(handed_over_by_waits) { hand_over(by_wait); }
SYMMETRIC_SCENARIO(handed_over_by_tests) { hand_over(by_test); }
SYMMETRIC_SCENARIO(handed_over_by_deprecated_waits) { hand_over(by_deprecated_wait); }
SYMMETRIC_SCENARIO(handed_over_by_loads) { hand_over(by_load); }
SYMMETRIC_SCENARIO(handed_over_by_fetches) { hand_over(by_fetch); }

/* The same token goes round the ring, and each PE wipes it. */
static void pass_token(void (*await)(int turn)) {
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0)
            shmem_int_p(exposed + FLAG, 1, right);
        await(1);
        exposed[FLAG] = BLANK;
        if (rank != 0)
            shmem_int_p(exposed + FLAG, 1, right);
    }
}

SYMMETRIC_SCENARIO(awaited_and_wiped) { pass_token(by_wait); }
SYMMETRIC_SCENARIO(polled_and_wiped) { pass_token(by_load); }

SYMMETRIC_SCENARIO(mailbox_consumed_in_place) {
    for (int round = 0; round < ROUNDS; round++) {
        fill(out, SMALL, round);
        shmem_int_put(exposed + HERE, out, SMALL, right);
        shmem_fence();
        shmem_int_atomic_inc(exposed + FLAG, right);
        (round % 2 ? by_wait : by_load)(BLANK + 1);
        expect_filled("shmem_int_put", exposed + HERE, SMALL, round);
        blank(exposed + HERE, SMALL);
        exposed[FLAG] = BLANK;
        shmem_barrier_all();
    }
}

/* The count tells PE 0 that every PE's data is there, so that it may replace all of it. */
SYMMETRIC_SCENARIO(gathered_by_a_count) {
    shmem_int_put(exposed + HERE + rank * SMALL, out, SMALL, 0);
    shmem_fence();
    shmem_int_atomic_inc(exposed + FLAG, 0);
    if (rank != 0)
        return;
    by_wait(BLANK + ranks);
    shmem_int_get(in, exposed + HERE, ranks * SMALL, 0);
    for (int pe = 0; pe < ranks; pe++)
        expect_filled("shmem_int_put", in + pe * SMALL, SMALL, pe);
    shmem_int_put(exposed + HERE, out, ranks * SMALL, 0);
}

/* The owner's store is published by a quiet and a flag. */
SYMMETRIC_SCENARIO(stored_and_announced) {
    for (int round = 1; round <= ROUNDS; round++) {
        fill(exposed + HERE, SMALL, round);
        shmem_quiet();
        shmem_int_atomic_set(exposed + FLAG, round, left);
        by_wait(round);
        shmem_int_get(in, exposed + HERE, SMALL, right);
        expect_filled("shmem_int_get", in, SMALL, round);
        shmem_sync_all();
    }
}

/* Only the heap, on shared memory, can be reached through a pointer. */
SYMMETRIC_SCENARIO(stored_through_a_pointer) {
    int *theirs = shmem_ptr(exposed + HERE, right);
    shmem_int_put(exposed + HERE, out, SMALL, right);
    shmem_quiet();
    if (theirs)
        fill(theirs, SMALL, ranks);
    shmem_barrier_all();
    shmem_int_get(in, exposed + HERE, SMALL, right);
    expect_filled("shmem_int_get", in, SMALL, theirs ? ranks : rank);
}
