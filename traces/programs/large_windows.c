/* Accesses that work their way through a window which is too large to read at every synchronisation, for longer than
 * the budget for sweeps lasts. */
#include "scenario.h"

#include <stdint.h>
#include <stdlib.h>

enum { ROW = 512, ROWS = 8192, PASSES = 3 };

static int64_t (*rows)[ROW];
static MPI_Win window;

static void open_window(void) {
    rows = allocate(ROWS * sizeof *rows);
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < ROW; i++)
            rows[row][i] = row * ROW + i;
    MPI_Win_create(rows, ROWS * sizeof *rows, sizeof *rows, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
}

static void close_window(void) {
    MPI_Win_free(&window);
    free(rows);
}

/* Rank 0 puts the first element of each row, from which rank 1 computes the rest. */
static void run_pipeline(bool descends) {
    open_window();
    for (int step = 0; step < PASSES * ROWS; step++) {
        int row = descends ? ROWS - 1 - step % ROWS : step % ROWS;
        int64_t first = -1 - step;
        if (rank == 0)
            MPI_Put(&first, 1, MPI_INT64_T, 1, row, 1, MPI_INT64_T, window);
        MPI_Win_fence(0, window);
        for (int i = 1; rank == 1 && i < ROW; i++)
            rows[row][i] = rows[row][i - 1] - 1;
        expect("the first element", rank != 1 || rows[row][0] == first);
    }
    close_window();
}

SCENARIO(ascending_pipeline) { run_pipeline(false); }
SCENARIO(descending_pipeline) { run_pipeline(true); }

/* Each rank adds to a few elements of its neighbour's, far from the last. */
SCENARIO(distant_additions) {
    enum { COUNT = 8, STRIDE = 1001 };
    open_window();
    for (int step = 0; step < ROWS; step++) {
        int row = step * STRIDE % ROWS;
        int64_t operands[COUNT];
        for (int i = 0; i < COUNT; i++)
            operands[i] = 1 + step;
        MPI_Accumulate(operands, COUNT, MPI_INT64_T, right, row, COUNT, MPI_INT64_T, MPI_SUM, window);
        MPI_Win_fence(0, window);
        expect("the sum", rows[row][0] == row * ROW + 1 + step);
    }
    close_window();
}
