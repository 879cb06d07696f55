/* Errors that a program can make with messages and collectives, each with its legal twin. Two ranks. */
#include "scenario.h"
#include <stdlib.h>

enum { COUNT = 8 };

static int out[COUNT], in[2 * COUNT];

static void receive_all(void) { MPI_Recv(in, COUNT, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE); }

SCENARIO(send_buffer_changed) {
    MPI_Request request;
    fill(out, COUNT, rank);
    MPI_Isend(out, COUNT, MPI_INT, right, 0, WORLD, &request);
    receive_all();
    if (mistake)
        out[3] = 0;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    out[3] = 0;
}

SCENARIO(persistent_buffer_changed) {
    MPI_Request request;
    MPI_Send_init(out, COUNT, MPI_INT, right, 0, WORLD, &request);
    if (!mistake)
        fill(out, COUNT, rank);
    MPI_Start(&request);
    receive_all();
    fill(out, COUNT, rank);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

SCENARIO(collective_buffer_changed) {
    MPI_Request request;
    fill(out, COUNT, rank);
    MPI_Iallreduce(out, in, COUNT, MPI_INT, MPI_SUM, WORLD, &request);
    if (mistake)
        out[3] = 0;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    out[3] = 0;
}

/* Sends one column of a grid into another, and meanwhile computes on `first_computed` and the next ones,
 * which fill the gaps of both messages. The synchronous send makes sure that the data is in by then. */
static void compute_during_halo_exchange(int first_computed) {
    enum { EDGE, HALO, INTERIOR, WIDTH = 4 };
    int grid[COUNT][WIDTH];
    MPI_Datatype column = strided_ints(COUNT, WIDTH);
    MPI_Request request;
    fill(&grid[0][0], COUNT * WIDTH, rank);
    MPI_Irecv(&grid[0][HALO], 1, column, left, 0, WORLD, &request);
    MPI_Ssend(&grid[0][EDGE], 1, column, right, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int row = 0; row < COUNT; row++)
        for (int at = first_computed; at < WIDTH; at++)
            grid[row][at] = -row;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Type_free(&column);
}

SCENARIO(halo_overwritten) { compute_during_halo_exchange(mistake ? 1 : 2); }

/* The stores go right up to both ends of both buffers. */
SCENARIO(computing_beside_the_halo) {
    int line[5][COUNT];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    fill(&line[0][0], 5 * COUNT, rank);
    MPI_Irecv(line[1], COUNT, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Isend(line[3], COUNT, MPI_INT, right, 0, WORLD, &requests[1]);
    for (int part = 0; part < 5; part += 2)
        fill(line[part], COUNT, ranks + part);
    if (mistake)
        line[3][COUNT - 1] = 0;
    MPI_Waitall(2, requests, statuses);
}

/* Two strided receives interleave, unless the second starts on an element of the first. */
SCENARIO(overlapping_receives) {
    MPI_Datatype every_other = strided_ints(COUNT / 2, 2);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    fill(out, COUNT, rank);
    MPI_Irecv(in, 1, every_other, left, 0, WORLD, &requests[0]);
    MPI_Irecv(in + (mistake ? 2 : 1), 1, every_other, left, 0, WORLD, &requests[1]);
    for (int half = 0; half < 2; half++)
        MPI_Send(out + half * COUNT / 2, COUNT / 2, MPI_INT, right, 0, WORLD);
    MPI_Waitall(2, requests, statuses);
    MPI_Type_free(&every_other);
}

/* Two sends may share a buffer, but a send and a receive may not. */
SCENARIO(receive_into_pending_send) {
    MPI_Request requests[3];
    MPI_Status statuses[3];
    fill(out, COUNT, rank);
    MPI_Isend(out, COUNT, MPI_INT, right, 0, WORLD, &requests[0]);
    MPI_Isend(out, COUNT, MPI_INT, right, 0, WORLD, &requests[1]);
    MPI_Irecv(mistake ? out : in + COUNT, COUNT, MPI_INT, left, 0, WORLD, &requests[2]);
    receive_all();
    MPI_Waitall(3, requests, statuses);
}

static void send_ints_into(int count, MPI_Datatype type) {
    fill(out, COUNT, rank);
    if (rank == 0)
        MPI_Send(out, COUNT, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(in, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

SCENARIO(mismatched_types) {
    MPI_Datatype all;
    MPI_Type_vector(COUNT, 1, 2, mistake ? MPI_FLOAT : MPI_INT, &all);
    MPI_Type_commit(&all);
    send_ints_into(1, all);
    MPI_Type_free(&all);
}

SCENARIO(receive_too_short) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    send_ints_into(mistake ? COUNT - 1 : COUNT + 1, MPI_INT);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

SCENARIO(mismatched_operations) {
    fill(out, COUNT, rank);
    MPI_Allreduce(out, in, COUNT, MPI_INT, mistake && rank == 1 ? MPI_MAX : MPI_SUM, WORLD);
}

SCENARIO(mismatched_collective_types) {
    fill(out, COUNT, rank);
    MPI_Bcast(out, COUNT, mistake && rank == 1 ? MPI_FLOAT : MPI_INT, 0, WORLD);
}

/* In the next two, both ranks only send, so the job ends all the same. */
SCENARIO(mismatched_roots) {
    fill(out, COUNT, rank);
    MPI_Bcast(out, COUNT, MPI_INT, mistake ? rank : 0, WORLD);
}

SCENARIO(mismatched_collectives) {
    fill(out, COUNT, rank);
    if (mistake && rank == 1)
        MPI_Gather(out, COUNT, MPI_INT, NULL, COUNT, MPI_INT, 0, WORLD);
    else
        MPI_Bcast(out, COUNT, MPI_INT, 0, WORLD);
}

/* Stating more room than a message takes is against the letter of the standard, but harms nothing. */
SCENARIO(room_overstated) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    fill(out, COUNT, rank);
    MPI_Irecv(in, 2 * COUNT, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Irecv(in + COUNT - mistake, COUNT, MPI_INT, left, 1, WORLD, &requests[1]);
    for (int tag = 0; tag < 2; tag++)
        MPI_Send(out, COUNT, MPI_INT, right, tag, WORLD);
    MPI_Waitall(2, requests, statuses);
}

SCENARIO(overlapping_segments) {
    int counts[] = {COUNT, COUNT}, starts[] = {0, COUNT - mistake};
    fill(out, COUNT, rank);
    MPI_Allgatherv(out, COUNT, MPI_INT, in, counts, starts, MPI_INT, WORLD);
}

/* In place, the library may use all of the input, which goes on past the result. */
SCENARIO(reduce_scatter_in_place) {
    enum { SHARE = 1 << 18 };
    int *values = allocate(2 * SHARE * sizeof(int));
    fill(values, 2 * SHARE, rank);
    MPI_Reduce_scatter_block(MPI_IN_PLACE, values, SHARE, MPI_INT, MPI_BXOR, WORLD);
    expect("share", values[0] == (pattern(0, rank * SHARE) ^ pattern(1, rank * SHARE)));
    free(values);
}
