/* Datatypes that random_datatypes.c does not make. Rank 0 sends to rank 1. */
#include "scenario.h"

enum { COUNT = 12 };

static int matrix[COUNT * COUNT], row[COUNT * COUNT];

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* Sends from the matrix, and receives plain ints that must be its elements at `picked`. */
static void expect_picks(const int *from, int count, MPI_Datatype type, const int *picked, int picks) {
    int want[COUNT * COUNT];
    fill(matrix, LENGTH(matrix), 0);
    for (int i = 0; i < picks; i++)
        want[i] = matrix[picked[i]];
    if (rank == 0) {
        MPI_Send(from, count, type, 1, 0, WORLD);
    } else {
        MPI_Recv(row, picks, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_equal("MPI_Recv", row, want, picks);
    }
    MPI_Type_free(&type);
}

SCENARIO(negative_stride) { expect_picks(matrix + 9, 1, strided_ints(4, -3), (int[]){9, 6, 3, 0}, 4); }
SCENARIO(repeated_element) { expect_picks(matrix + 5, 1, strided_ints(3, 0), (int[]){5, 5, 5}, 3); }

SCENARIO(interleaved_columns) {
    MPI_Datatype column = strided_ints(3, COUNT), narrow;
    MPI_Type_create_resized(column, 0, sizeof(int), &narrow);
    MPI_Type_free(&column);
    expect_picks(matrix, 2, committed(narrow), (int[]){0, 12, 24, 1, 13, 25}, 6);
}

SCENARIO(negative_extent) {
    MPI_Datatype backwards;
    MPI_Type_create_resized(MPI_INT, 0, -(MPI_Aint)sizeof(int), &backwards);
    expect_picks(matrix + 7, 3, committed(backwards), (int[]){7, 6, 5}, 3);
}

SCENARIO(empty_blocks) {
    MPI_Datatype sparse;
    MPI_Type_indexed(4, (int[]){0, 2, 0, 1}, (int[]){50, 8, 3, 1}, MPI_INT, &sparse);
    expect_picks(matrix, 1, committed(sparse), (int[]){8, 9, 1}, 3);
}

SCENARIO(absolute_addresses) {
    MPI_Aint addresses[2];
    MPI_Datatype absolute;
    MPI_Get_address(&matrix[100], &addresses[0]);
    MPI_Get_address(&matrix[4], &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 2}, addresses, (MPI_Datatype[]){MPI_INT, MPI_INT}, &absolute);
    expect_picks(MPI_BOTTOM, 1, committed(absolute), (int[]){100, 4, 5}, 3);
}

/* The second type is likely to get the handle of the first, which is still in use. */
SCENARIO(freed_while_in_use) {
    MPI_Datatype column = strided_ints(COUNT, COUNT);
    MPI_Request request;
    fill(row, COUNT, 0);
    blank(matrix, LENGTH(matrix));
    if (rank == 0)
        MPI_Isend(row, COUNT, MPI_INT, 1, 0, WORLD, &request);
    else
        MPI_Irecv(matrix, 1, column, 0, 0, WORLD, &request);
    MPI_Type_free(&column);
    MPI_Datatype other = strided_ints(2, 5);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&other);
    for (int i = 0; rank == 1 && i < COUNT; i++)
        expect("MPI_Irecv", matrix[i * COUNT] == row[i]);
}

SCENARIO(packed) {
    char packed[256];
    int size = 0, position = 0;
    double weight = 2.5, got_weight = 0;
    MPI_Datatype column = strided_ints(COUNT, COUNT);
    for (int i = 0; i < COUNT; i++)
        matrix[i * COUNT] = pattern(0, i);
    MPI_Pack(&weight, 1, MPI_DOUBLE, packed, sizeof packed, &size, WORLD);
    MPI_Pack(matrix, 1, column, packed, sizeof packed, &size, WORLD);
    MPI_Type_free(&column);
    MPI_Bcast(packed, size, MPI_PACKED, 0, WORLD);
    MPI_Unpack(packed, size, &position, &got_weight, 1, MPI_DOUBLE, WORLD);
    MPI_Unpack(packed, size, &position, row, COUNT, MPI_INT, WORLD);
    expect("MPI_Unpack", got_weight == weight);
    expect_filled("MPI_Unpack", row, COUNT, 0);
}

/* MPI_PACKED matches any type. */
SCENARIO(packed_into_ints) {
    char packed[256];
    int size = 0;
    fill(row, COUNT, rank);
    MPI_Pack(row, COUNT, MPI_INT, packed, sizeof packed, &size, WORLD);
    MPI_Sendrecv(packed, size, MPI_PACKED, right, 0, row, COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    expect_filled("MPI_Sendrecv", row, COUNT, left);
}

/* The recorder packs 64 KiB at a time, and the runs of these types do not end where those pieces do. */
SCENARIO(runs_across_pieces) {
    enum { TOTAL = 7 * 3 * 2 * 1024 };
    static int spread[2 * TOTAL + 1], compact[TOTAL];
    static const int lengths[] = {3, 7, TOTAL / 2};
    for (int i = 0; i < LENGTH(lengths); i++) {
        MPI_Datatype type;
        MPI_Type_vector(TOTAL / lengths[i], lengths[i], lengths[i] + 1, MPI_INT, &type);
        MPI_Type_commit(&type);
        fill(spread, LENGTH(spread), i);
        MPI_Sendrecv(spread, 1, type, right, 0, compact, TOTAL, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        expect("the second run", compact[lengths[i]] == spread[lengths[i] + 1]);
        MPI_Type_free(&type);
    }
}
