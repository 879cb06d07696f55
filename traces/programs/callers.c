/* Calls one place in a library from several, at one depth of the stack. */
#include "driver.h"

void layered_exchange(int rank, long *value);

enum { ROUNDS = 200 };

__attribute__((noinline)) static void halo(long round) {
    long value = rank == 0 ? 1000 * round : -1;
    layered_exchange(rank, &value);
    expect("a halo", value == 1000 * round);
}

__attribute__((noinline)) static void pivot(long round) {
    long value = rank == 0 ? 1000 * round : -1;
    layered_exchange(rank, &value);
    expect("a pivot", value == 1000 * round);
}

SCENARIO(two_callers) {
    for (long round = 0; round < 3 * ROUNDS; round++)
        (round / ROUNDS == 1 && round % 2 ? pivot : halo)(round);
}

__attribute__((noinline)) static void branch(int depth) {
    if (depth == 0) {
        halo(1);
        return;
    }
    branch(depth - 1);
    branch(depth - 1);
    __asm__ volatile("");
}

/* Each call has a stack of its own. */
SCENARIO(recursion) { branch(16); }
