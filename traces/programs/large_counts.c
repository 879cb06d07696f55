/* The large-count calls of MPI 4. Two ranks. */
#include "scenario.h"

#include <stdlib.h>
#include <string.h>

enum { COUNT = 16 };

static int out[2 * COUNT], in[2 * COUNT];

SCENARIO(messages) {
    MPI_Datatype pairs;
    MPI_Request request;
    MPI_Type_vector_c(COUNT / 2, 2, 4, MPI_INT, &pairs);
    MPI_Type_commit(&pairs);
    fill(out, COUNT, rank);
    MPI_Irecv_c(in, 1, pairs, left, 0, WORLD, &request);
    MPI_Send_c(out, COUNT, MPI_INT, right, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Isend_c(in, 1, pairs, left, 0, WORLD, &request);
    blank(out, COUNT);
    MPI_Recv_c(out, COUNT, MPI_INT, right, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled("MPI_Recv_c", out, COUNT, rank);
    MPI_Type_free(&pairs);
}

SCENARIO(collectives) {
    MPI_Request request;
    fill(out, COUNT, rank);
    MPI_Allreduce_c(out, in, COUNT, MPI_INT, MPI_SUM, WORLD);
    expect("MPI_Allreduce_c", in[1] == pattern(0, 1) + pattern(1, 1));
    MPI_Allgatherv_c(out, COUNT, MPI_INT, in, (MPI_Count[]){COUNT, COUNT}, (MPI_Aint[]){COUNT, 0}, MPI_INT,
                     WORLD);
    expect_filled("MPI_Allgatherv_c", in, COUNT, 1);
    MPI_Ibcast_c(out, COUNT, MPI_INT, 1, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_filled("MPI_Ibcast_c", out, COUNT, 1);
}

SCENARIO(one_sided) {
    int *exposed;
    MPI_Win window;
    MPI_Win_allocate_c(sizeof in, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    fill(out, COUNT, rank);
    MPI_Win_fence(0, window);
    MPI_Put_c(out, COUNT, MPI_INT, right, COUNT, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Get_c(in, COUNT, MPI_INT, right, COUNT, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    expect_filled("MPI_Get_c", in, COUNT, rank);
    MPI_Win_free(&window);
}

/* The sender repeats one block, so that only the receiver needs the memory. */
SCENARIO(past_2_gibibytes) {
    enum { BLOCK = 1 << 20, BLOCKS = 2049 };
    static int block[BLOCK / sizeof(int)];
    fill(block, LENGTH(block), 0);
    if (rank == 0) {
        MPI_Datatype repeated;
        MPI_Type_create_hvector_c(BLOCKS, BLOCK, 0, MPI_BYTE, &repeated);
        MPI_Type_commit(&repeated);
        MPI_Send_c(block, 1, repeated, 1, 0, WORLD);
        MPI_Type_free(&repeated);
        return;
    }
    char(*blocks)[BLOCK] = allocate((size_t)BLOCKS * BLOCK);
    MPI_Recv_c(blocks, (MPI_Count)BLOCKS * BLOCK, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    expect("MPI_Recv_c", memcmp(blocks[BLOCKS - 1], block, BLOCK) == 0);
    free(blocks);
}
