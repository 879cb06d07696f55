/* Rank 0 sends to rank 1 with plain blocking calls: the simplest ground for a fault to show on. */
#include "scenario.h"

#include <stdlib.h>

enum { COUNT = 16, ROUNDS = 8, MARGIN = 8, ECHO_TAG = 1 };

static void transfer(int *values, int count, int key) {
    if (rank == 0) {
        fill(values, count, key);
        MPI_Send(values, count, MPI_INT, 1, 0, WORLD);
    } else {
        blank(values, count);
        MPI_Recv(values, count, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_filled("payload", values, count, key);
    }
}

SCENARIO(eight_messages) {
    /* Aligned, so that the margin is on the payload's page, where the recorder looks. */
    _Alignas(256) int values[COUNT + MARGIN];
    for (int round = 0; round < ROUNDS; round++) {
        blank(values + COUNT, MARGIN);
        transfer(values, COUNT, round);
        expect_blank("margin", values + COUNT, MARGIN);
    }
}

/* The messages may arrive in any order. There are enough for the recorder to have learned the calls by heart. */
static void exchange_in_any_order(MPI_Comm comm) {
    enum { MESSAGES = 200 };
    int values[COUNT];
    long sum = 0, wanted_sum = 0;
    for (int message = 0; message < MESSAGES; message++) {
        fill(values, COUNT, message);
        wanted_sum += values[0];
        if (rank == 0)
            MPI_Send(values, COUNT, MPI_INT, 1, 0, comm);
        else
            MPI_Recv(values, COUNT, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        sum += values[0];
    }
    expect("the messages", sum == wanted_sum);
}

static MPI_Info overtaking_info(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_allow_overtaking", setting("ALLOW", 1) ? "true" : "false");
    return info;
}

SCENARIO(overtaking_allowed_at_creation) {
    MPI_Comm comm;
    MPI_Comm_dup_with_info(WORLD, overtaking_info(), &comm);
    exchange_in_any_order(comm);
}

SCENARIO(overtaking_allowed_later) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_info(comm, overtaking_info());
    exchange_in_any_order(comm);
}

SCENARIO(into_a_column) {
    int row[COUNT], matrix[COUNT][2], want[COUNT][2];
    MPI_Datatype column = strided_ints(COUNT, 2);
    fill(row, COUNT, 0);
    for (int i = 0; i < COUNT; i++) {
        matrix[i][0] = matrix[i][1] = want[i][1] = BLANK;
        want[i][0] = row[i];
    }
    if (rank == 0) {
        MPI_Send(row, COUNT, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Recv(matrix, 1, column, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_equal("matrix", &matrix[0][0], &want[0][0], 2 * COUNT);
    }
    MPI_Type_free(&column);
}

/* Rank 1 receives before rank 0 does, so the order in time is not the order of the ranks. */
SCENARIO(there_and_back) {
    int values[COUNT];
    transfer(values, COUNT, 0);
    if (rank == 1) {
        fill(values, COUNT, 1);
        MPI_Send(values, COUNT, MPI_INT, 0, ECHO_TAG, WORLD);
    } else {
        MPI_Recv(values, COUNT, MPI_INT, 1, ECHO_TAG, WORLD, MPI_STATUS_IGNORE);
        expect_filled("echo", values, COUNT, 1);
    }
}

SCENARIO(errors_returned) {
    int value = 7;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0)
        expect("status of the send", MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD) == MPI_SUCCESS);
    else
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

SCENARIO(hundred_megabytes) {
    int count = 100 * 1000 * 1000 / sizeof(int), *values = allocate(count * sizeof(int));
    transfer(values, count, 0);
    free(values);
}
