/* Rank 0 puts to, gets from and accumulates into rank 1, and each scenario relies on one promise of
 * completion: the simplest ground for a one-sided fault to show on. */
#include "window.h"
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

enum { COUNT = 8, ROUNDS = 8, SPACING = 4 * COUNT };

static int local[2 * COUNT];

/* Every round has a slot of its own, away from the window's base and from the other slots. */
static int slot(int round) { return (1 + round) * SPACING; }

#define AT(round) 1, slot(round), COUNT, MPI_INT
#define EACH_ROUND for (int round = 0; round < ROUNDS; round++)

static void put(int round) {
    fill(local, COUNT, round);
    if (rank == 0)
        MPI_Put(local, COUNT, MPI_INT, AT(round), window);
}

static void expect_put(int round) {
    if (rank == 1)
        expect_filled("window", exposed + slot(round), COUNT, round);
}

static void get(int round) {
    blank(local, COUNT);
    if (rank == 0)
        MPI_Get(local, COUNT, MPI_INT, AT(round), window);
}

static void expect_got(int round) {
    if (rank == 0)
        expect_filled("fetched values", local, COUNT, round);
}

static void fill_slots(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    EACH_ROUND fill(exposed + slot(round), COUNT, round);
    fill(exposed, COUNT, ROUNDS);
    MPI_Win_unlock(rank, window);
    MPI_Barrier(WORLD);
}

static void between_fences(void (*operate)(int), void (*verify)(int)) {
    MPI_Win_fence(0, window);
    EACH_ROUND {
        operate(round);
        MPI_Win_fence(0, window);
        verify(round);
        MPI_Barrier(WORLD); /* or an update that is a fence late may land before a slow rank has looked */
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
}

/* Only rank 0 locks, and rank 1 looks afterwards, so nothing else can have touched the slot. */
static void under_lock(void (*operate)(int), void (*verify)(int)) {
    EACH_ROUND {
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
            operate(round);
            MPI_Win_unlock(1, window);
        }
        settle();
        verify(round);
        MPI_Barrier(WORLD);
    }
}

WINDOW_SCENARIO(put_and_fence) { between_fences(put, expect_put); }
WINDOW_SCENARIO(put_and_unlock) { under_lock(put, expect_put); }

WINDOW_SCENARIO(put_and_complete) {
    EACH_ROUND {
        post_and_start();
        put(round);
        complete_and_wait();
        expect_put(round);
    }
}

WINDOW_SCENARIO(get_and_fence) {
    fill_slots();
    between_fences(get, expect_got);
}

static void get_and_use_after_local_flush(int round) {
    get(round);
    MPI_Win_flush_local(1, window);
    expect_got(round);
}

static void already_verified(int round) { (void)round; }

WINDOW_SCENARIO(get_and_flush_local) {
    fill_slots();
    under_lock(get_and_use_after_local_flush, already_verified);
}

static void put_and_reuse_after_local_flush(int round) {
    put(round);
    MPI_Win_flush_local(1, window);
    fill(local, COUNT, ROUNDS + round);
}

WINDOW_SCENARIO(put_and_flush_local) { under_lock(put_and_reuse_after_local_flush, expect_put); }

static void put_and_read_back(int round) {
    put(round);
    MPI_Win_flush(1, window);
    get(round);
    MPI_Win_flush(1, window);
    expect_got(round);
}

WINDOW_SCENARIO(put_flush_and_get) { under_lock(put_and_read_back, expect_put); }

WINDOW_SCENARIO(put_flush_and_notify) {
    EACH_ROUND {
        MPI_Win_lock_all(0, window);
        put(round);
        MPI_Win_flush_all(window);
        MPI_Barrier(WORLD);
        MPI_Win_sync(window);
        expect_put(round);
        MPI_Barrier(WORLD);
        MPI_Win_unlock_all(window);
        settle();
    }
}

/* The operands are the upper half of the buffer, by way of the datatype's offset. */
static void accumulate(int round) {
    MPI_Datatype upper_half;
    MPI_Type_create_indexed_block(1, COUNT, (int[]){COUNT}, MPI_INT, &upper_half);
    MPI_Type_commit(&upper_half);
    fill(local, COUNT, ROUNDS + round);
    for (int i = 0; i < COUNT; i++)
        local[COUNT + i] = pattern(round, i) - BLANK;
    if (rank == 0)
        MPI_Accumulate(local, 1, upper_half, AT(round), MPI_SUM, window);
    MPI_Type_free(&upper_half);
}

WINDOW_SCENARIO(accumulate_and_fence) { between_fences(accumulate, expect_put); }
WINDOW_SCENARIO(accumulate_and_unlock) { under_lock(accumulate, expect_put); }

/* Nothing but the window's creation comes before the update. */
SCENARIO(accumulate_to_new_window) {
    static _Alignas(16) int memory[WINDOW_INTS];
    blank(exposed = memory, WINDOW_INTS);
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window);
    accumulate(0);
    MPI_Win_unlock(right, window);
    settle();
    expect_put(0);
    MPI_Win_free(&window);
}

/* Three different strides at the origin, the target and the result. */
WINDOW_SCENARIO(derived_types) {
    MPI_Datatype origin = strided_ints(COUNT, 2), target = strided_ints(COUNT, 3),
                 result = strided_ints(COUNT, 4);
    int before[4 * COUNT] = {0}, after[4 * COUNT] = {0};
    fill(local, 2 * COUNT, 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
    MPI_Put(local, 1, origin, right, SPACING, 1, target, window);
    MPI_Win_flush(right, window);
    MPI_Accumulate(local, 1, origin, right, SPACING, 1, target, MPI_SUM, window);
    MPI_Get_accumulate(local, 1, origin, before, 1, result, right, SPACING, 1, target, MPI_SUM, window);
    MPI_Win_flush(right, window);
    MPI_Get(after, 1, result, right, SPACING, 1, target, window);
    MPI_Win_unlock(right, window);
    for (int i = 0; i < COUNT; i++)
        expect("fetched values", before[4 * i] == 2 * local[2 * i] && after[4 * i] == 3 * local[2 * i]);
    MPI_Type_free(&origin);
    MPI_Type_free(&target);
    MPI_Type_free(&result);
}

/* The padding of one round's numbers is the data of the next round's. */
SCENARIO(long_doubles_at_two_alignments) {
    char *bytes;
    MPI_Win_allocate(256, 1, MPI_INFO_NULL, WORLD, &bytes, &window);
    MPI_Win_fence(0, window);
    EACH_ROUND {
        long double sent[] = {round + 0.5L, -1.0L / 3, 1e300L}, got;
        if (rank == 0)
            MPI_Put(sent, 3, MPI_LONG_DOUBLE, 1, 8 * (round % 2), 3, MPI_LONG_DOUBLE, window);
        MPI_Win_fence(0, window);
        memcpy(&got, bytes + 8 * (round % 2), sizeof got);
        expect("long double", rank == 0 || got == sent[0]);
        MPI_Win_fence(0, window);
    }
    MPI_Win_free(&window);
}

/* Reading a page of shared memory allocates it, so looks must pass over those that nobody used. */
SCENARIO(untouched_pages_stay_unallocated) {
    enum { BYTES = 64 << 20, PAGE = 4096 };
    MPI_Win_allocate(BYTES, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    void *middle = (void *)(((uintptr_t)exposed + BYTES / 2) & -PAGE);
    unsigned char before, after;
    expect("mincore", mincore(middle, PAGE, &before) == 0);
    between_fences(put, expect_put);
    expect("mincore", mincore(middle, PAGE, &after) == 0);
    struct sysinfo system;
    expect("page", after == before || (sysinfo(&system) == 0 && system.freeswap < system.totalswap));
    MPI_Win_free(&window);
}

/* This comes last because it may spend the allowance for reading large windows. */
SCENARIO(large_window_hardly_written) {
    enum { BYTES = 64 << 20, PASSES = 100 };
    MPI_Win_allocate(rank == 1 ? BYTES : 0, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    for (int pass = 0; pass < PASSES; pass++) {
        renew_patterns();
        between_fences(put, expect_put);
    }
    MPI_Win_free(&window);
}
