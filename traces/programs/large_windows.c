/* Accesses to a window that is too large to read at every call, for longer than the budgets for that last. */
#include "scenario.h"

#include <stdint.h>
#include <stdlib.h>

enum { ROW = 512, ROWS = 8192, PASSES = 3 };

static int64_t (*rows)[ROW];
static MPI_Win window;

static void open_window(int row_count) {
    rows = allocate(row_count * sizeof *rows);
    for (int row = 0; row < row_count; row++)
        for (int i = 0; i < ROW; i++)
            rows[row][i] = row * ROW + i;
    MPI_Win_create(rows, row_count * sizeof *rows, sizeof **rows, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
}

static void close_window(void) {
    MPI_Win_free(&window);
    free(rows);
}

/* Rank 0 puts the first element of each row, from which rank 1 computes the rest. */
static void run_pipeline(bool descends) {
    open_window(ROWS);
    for (int step = 0; step < PASSES * ROWS; step++) {
        int row = descends ? ROWS - 1 - step % ROWS : step % ROWS;
        int64_t first = -1 - step;
        if (rank == 0)
            MPI_Put(&first, 1, MPI_INT64_T, 1, row * ROW, 1, MPI_INT64_T, window);
        MPI_Win_fence(0, window);
        for (int i = 1; rank == 1 && i < ROW; i++)
            rows[row][i] = rows[row][i - 1] - 1;
        expect("the first element", rank != 1 || rows[row][0] == first);
    }
    close_window();
}

SCENARIO(ascending_pipeline) { run_pipeline(false); }
SCENARIO(descending_pipeline) { run_pipeline(true); }

/* Each rank adds to a few elements of its neighbour's that nothing has touched, far from the last. */
static void add_all_over(int row_count) {
    enum { STEPS = ROWS, COUNT = 8, STRIDE = 1001, NEXT_COLUMN = ROW / 4 + COUNT };
    open_window(row_count);
    for (int step = 0; step < STEPS; step++) {
        int row = step * STRIDE % row_count, column = step / row_count * NEXT_COLUMN % ROW;
        int64_t operands[COUNT];
        for (int i = 0; i < COUNT; i++)
            operands[i] = 1 + step;
        MPI_Accumulate(operands, COUNT, MPI_INT64_T, right, row * ROW + column, COUNT, MPI_INT64_T, MPI_SUM, window);
        MPI_Win_fence(0, window);
        expect("the sum", rows[row][column] == row * ROW + column + 1 + step);
    }
    close_window();
}

SCENARIO(distant_additions) { add_all_over(ROWS); }

/* A window of 4 MiB can still be read whole while updates are scattered over it. */
SCENARIO(scattered_additions) { add_all_over(ROWS / 8); }

enum { HALO = 100 };

static void exchange_with_neighbours(int to, int from) {
    MPI_Sendrecv(NULL, 0, MPI_BYTE, to, 0, NULL, 0, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Only messages say when a rank's halo is ready, and when it has been accessed. */
static void access_between_messages(bool gets) {
    open_window(ROWS / 32);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock_all(0, window);
    for (int step = 0; step < ROWS; step++) {
        int64_t own[ROW];
        for (int i = 0; i < ROW; i++) {
            rows[HALO][i] = step + i;
            own[i] = 1000 * (step + 1);
        }
        exchange_with_neighbours(left, right);
        if (gets)
            MPI_Get(own, ROW, MPI_INT64_T, right, HALO * ROW, ROW, MPI_INT64_T, window);
        else
            MPI_Accumulate(own, ROW, MPI_INT64_T, right, HALO * ROW, ROW, MPI_INT64_T, MPI_SUM, window);
        MPI_Win_flush(right, window);
        exchange_with_neighbours(right, left);
        expect("the halo", gets ? own[0] == step : rows[HALO][0] == step + 1000 * (step + 1));
    }
    MPI_Win_unlock_all(window);
    close_window();
}

SCENARIO(gets_between_messages) { access_between_messages(true); }
SCENARIO(additions_between_messages) { access_between_messages(false); }
