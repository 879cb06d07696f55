/* A random one-sided program without races, for any interface. SEED chooses it and EPOCHS is its length.
 *
 * Each rank's memory is cut into slots. In an epoch, a slot has one use: its owner stores to it, one rank
 * writes it, all read it, or all add to it. Every rank draws the same plan and works out what all memory
 * must hold. Values are often small and equal, because a checker is fooled most easily by coincidences.
 *
 * The including file provides `exposed` and the functions below. */
#ifndef RANDOM_ACCESSES_H
#define RANDOM_ACCESSES_H

#include "driver.h"

#include <stdlib.h>
#include <string.h>

/* A nonblocking access is complete, at both ends, after `complete_accesses`. A blocking one frees its buffer.
 */
static void write_ints(const int *values, int count, int owner, int place, bool blocking);
static void read_ints(int *values, int count, int owner, int place, bool blocking);
static void add_int(int operand, int owner, int place, bool fetching);
static int swap_int(int value, int owner, int place);
static void order_writes(void);
static void complete_accesses(void);
/* Completes the accesses of all ranks, in one of several ways. */
static void end_epoch(int way);

enum { SLOTS = 12, SLOT_INTS = 10, MOST_OWNERS = 4 };

static int model[MOST_OWNERS][SLOTS][SLOT_INTS];
static unsigned short random_state[3];

static int below(int limit) { return nrand48(random_state) % limit; }

/* The local buffer for a slot, and what a read into it must have brought by the end of the epoch. */
static struct local { int buffer[SLOT_INTS], want[SLOT_INTS], count; } locals[MOST_OWNERS][SLOTS];

struct range {
    int owner, slot, count, place;
    int *modelled, *local;
};

static struct range random_range(int owner, int slot) {
    int first = below(2) ? 0 : below(SLOT_INTS),
        count = below(2) ? SLOT_INTS - first : 1 + below(SLOT_INTS - first);
    return (struct range){
        owner, slot, count, slot * SLOT_INTS + first, &model[owner][slot][first], locals[owner][slot].buffer};
}

static void model_new_values(struct range range) {
    int kind = below(4), constant = below(3) - 1;
    for (int i = 0; i < range.count; i++)
        range.modelled[i] = kind == 0 ? constant : kind == 1 ? below(3) : below(1 << 20);
}

static void plan_store(struct range range) {
    model_new_values(range);
    if (rank == range.owner)
        memcpy(exposed + range.place, range.modelled, range.count * sizeof(int));
}

static void plan_write(struct range range, int origin, bool blocking) {
    model_new_values(range);
    if (rank != origin)
        return;
    memcpy(range.local, range.modelled, range.count * sizeof(int));
    write_ints(range.local, range.count, range.owner, range.place, blocking);
    if (blocking)
        blank(range.local, range.count);
}

static void plan_read(struct range range, int origin, bool blocking) {
    if (rank != origin)
        return;
    read_ints(range.local, range.count, range.owner, range.place, blocking);
    if (blocking) {
        expect_equal("a read", range.local, range.modelled, range.count);
        return;
    }
    memcpy(locals[range.owner][range.slot].want, range.modelled, range.count * sizeof(int));
    locals[range.owner][range.slot].count = range.count;
}

static void plan_add(struct range range, int origin) {
    int operand = below(4) - 1;
    bool fetching = below(2);
    *range.modelled += operand;
    if (rank == origin)
        add_int(operand, range.owner, range.place, fetching);
}

static void plan_swap(struct range range, int origin) {
    int old = *range.modelled;
    *range.modelled = below(3);
    if (rank == origin)
        expect("a swap", swap_int(*range.modelled, range.owner, range.place) == old);
}

static void plan_slot(int owner, int slot) {
    enum { STORED, WRITTEN, WRITTEN_TWICE, WRITTEN_AND_READ, READ, ADDED_TO, SWAPPED, USES };
    int origin = below(ranks), use = below(USES + 2);
    struct range range = random_range(owner, slot), second = random_range(owner, slot);
    if (use == STORED)
        plan_store(range);
    if (use == WRITTEN)
        plan_write(range, origin, below(2));
    if (use == WRITTEN_TWICE || use == WRITTEN_AND_READ) {
        plan_write(range, origin, true);
        if (rank == origin)
            (use == WRITTEN_TWICE ? order_writes : complete_accesses)();
        (use == WRITTEN_TWICE ? plan_write : plan_read)(second, origin, below(2));
    }
    for (origin = 0; origin < ranks; origin++) {
        if (use == READ)
            plan_read(random_range(owner, slot), origin, below(2));
        if (use == ADDED_TO)
            plan_add(below(2) ? range : second, origin);
    }
    if (use == SWAPPED)
        plan_swap(range, below(ranks));
}

static void run_random_accesses(void) {
    random_state[1] = setting("SEED", 1);
    blank(&model[0][0][0], sizeof model / sizeof(int));
    for (int epoch = 0; epoch < setting("EPOCHS", 30); epoch++) {
        for (int i = 0; i < SLOTS * ranks; i++)
            plan_slot(i % ranks, i / ranks);
        end_epoch(below(6));
        for (int i = 0; i < SLOTS * ranks; i++) {
            struct local *local = &locals[i % ranks][i / ranks];
            expect_equal("a nonblocking read", local->buffer, local->want, local->count);
            local->count = 0;
        }
        if (below(3) == 0) {
            expect_equal("the memory", exposed, &model[rank][0][0], SLOTS * SLOT_INTS);
            end_epoch(below(6));
        }
    }
    expect_equal("the memory", exposed, &model[rank][0][0], SLOTS * SLOT_INTS);
}

#endif
