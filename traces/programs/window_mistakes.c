/* Errors that a program can make with one-sided operations, each with its legal twin. Two ranks; rank 1 is
 * the target, also of its own operations. */
#include "window.h"

enum { COUNT = 8, TARGET = 1, HERE = 16, BESIDE = HERE + COUNT };

static int out[COUNT], in[2 * COUNT];

#define AT(place) TARGET, place, COUNT, MPI_INT

static void put(int place) { MPI_Put(out, COUNT, MPI_INT, AT(place), window); }
static void get(int *into, int place) { MPI_Get(into, COUNT, MPI_INT, AT(place), window); }
static void accumulate(MPI_Op op) { MPI_Accumulate(out, COUNT, MPI_INT, AT(HERE), op, window); }

#define EPOCH_SCENARIO(name, open, close)                                                                    \
    static void name##_epoch(void);                                                                          \
    WINDOW_SCENARIO(name) {                                                                                  \
        fill(out, COUNT, rank);                                                                              \
        open;                                                                                                \
        name##_epoch();                                                                                      \
        close;                                                                                               \
        settle();                                                                                            \
    }                                                                                                        \
    static void name##_epoch(void)

#define FENCED(name) EPOCH_SCENARIO(name, MPI_Win_fence(0, window), MPI_Win_fence(MPI_MODE_NOSUCCEED, window))
#define PASSIVE(name) EPOCH_SCENARIO(name, MPI_Win_lock_all(0, window), MPI_Win_unlock_all(window))

/* With the mistake, the two ranges share one int. */
FENCED(overlapping_puts) { put(rank == 0 ? HERE : BESIDE - mistake); }

FENCED(overlapping_strided_puts) {
    MPI_Datatype every_other = strided_ints(COUNT, 2);
    MPI_Put(out, COUNT, MPI_INT, TARGET, HERE + rank * (mistake ? 2 : 1), 1, every_other, window);
    MPI_Type_free(&every_other);
}

FENCED(put_against_get) {
    if (mistake && rank == 0)
        put(HERE);
    else
        get(in, HERE);
}

FENCED(put_against_accumulate) {
    if (mistake && rank == 0)
        put(HERE);
    else
        accumulate(MPI_SUM);
}

FENCED(gets_into_one_buffer) {
    get(in, HERE);
    get(mistake ? in : in + COUNT, BESIDE);
}

/* Each finds another value, and the last prevails. */
FENCED(fetches_into_one_buffer) {
    for (int i = 0; rank == 0 && i < COUNT; i++)
        MPI_Fetch_and_op(out, mistake ? in : in + i, MPI_INT, TARGET, HERE, MPI_SUM, window);
}

FENCED(put_source_changed) {
    if (rank == 0)
        put(HERE);
    if (!mistake)
        MPI_Win_fence(0, window);
    out[3] = 0;
}

/* The barrier orders the two calls, but completes nothing. */
FENCED(store_where_a_put_lands) {
    if (rank == 0)
        put(HERE);
    MPI_Barrier(WORLD);
    if (rank == TARGET)
        fill(exposed + (mistake ? HERE : BESIDE), COUNT, ranks);
}

PASSIVE(get_before_the_put_completes) {
    if (rank != 0)
        return;
    put(HERE);
    (mistake ? MPI_Win_flush_local : MPI_Win_flush)(TARGET, window);
    get(in, HERE);
}

PASSIVE(handed_over_without_a_flush) {
    if (rank == 1)
        await(0);
    put(HERE);
    if (!mistake)
        MPI_Win_flush(TARGET, window);
    if (rank == 0)
        notify(1);
}

/* The same exchange of a message orders the puts only when it runs from the first to the second. */
PASSIVE(handed_over_too_early) {
    if (rank == 1)
        await(0);
    if (rank == 0 && mistake)
        notify(1);
    put(HERE);
    MPI_Win_flush(TARGET, window);
    if (rank == 0 && !mistake)
        notify(1);
}

WINDOW_SCENARIO(outside_an_epoch) {
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    fill(out, COUNT, rank);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        if (!mistake)
            put(HERE);
        MPI_Win_unlock(TARGET, window);
        if (mistake)
            put(HERE);
    }
    settle();
}

/* The window is the first half of the memory, so a library that does not check harms nothing. */
SCENARIO(past_the_end_of_the_window) {
    static _Alignas(64) int memory[2 * WINDOW_INTS];
    MPI_Win_create(memory, WINDOW_INTS * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    fill(out, COUNT, rank);
    MPI_Win_fence(0, window);
    if (rank == 0)
        put(WINDOW_INTS - COUNT + mistake);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}
