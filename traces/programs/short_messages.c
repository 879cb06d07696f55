/* Rank 0 sends rank 1 many short messages from each place. */
#include "scenario.h"

#include <stdlib.h>

enum { ROUNDS = 200, ROOM = 6, MARGIN = 16 };

static void pass(int *values, int count, int key, int source, int tag, MPI_Status *status) {
    if (rank == 0) {
        fill(values, count, key);
        MPI_Send(values, count, MPI_INT, 1, tag, WORLD);
    } else {
        MPI_Recv(values, source == 0 ? count : ROOM, MPI_INT, source, source == 0 ? tag : MPI_ANY_TAG, WORLD,
                 status);
        expect_filled("payload", values, count, key);
    }
}

SCENARIO(in_one_buffer) {
    _Alignas(256) int values[ROOM + MARGIN] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        blank(values + ROOM, MARGIN);
        pass(values, ROOM, round, 0, 0, MPI_STATUS_IGNORE);
        expect_blank("margin", values + ROOM, MARGIN);
    }
}

SCENARIO(by_broadcast) {
    _Alignas(256) int values[ROOM + MARGIN] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        blank(values + ROOM, MARGIN);
        fill(values, ROOM, round + rank);
        MPI_Bcast(values, ROOM, MPI_INT, 0, WORLD);
        expect_blank("margin", values + ROOM, MARGIN);
    }
}

SCENARIO(along_an_array) {
    int *values = aligned_alloc(4096, 1 << 20);
    blank(values, 1 << 18);
    for (int round = 0; round < 8 * ROUNDS; round++)
        pass(values + 3 * round, 3, round, 0, 0, MPI_STATUS_IGNORE);
    free(values);
}

SCENARIO(of_any_source_tag_and_length) {
    _Alignas(256) struct {
        int values[ROOM];
        MPI_Status status;
    } both = {0};
    for (int round = 0; round < ROUNDS; round++) {
        pass(both.values, round / 3 % (ROOM + 1), round, MPI_ANY_SOURCE, round / 5, &both.status);
        expect("tag", rank == 0 || both.status.MPI_TAG == round / 5);
    }
}

SCENARIO(between_other_calls) {
    _Alignas(256) int values[ROOM] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        pass(values, 2, round, 0, 0, MPI_STATUS_IGNORE);
        MPI_Datatype type = strided_ints(2, 2);
        MPI_Barrier(WORLD);
        MPI_Type_free(&type);
    }
}

SCENARIO(always_the_same) {
    _Alignas(256) int values[ROOM] = {0};
    for (int round = 0; round < ROUNDS; round++)
        pass(values, 2, 0, 0, 0, MPI_STATUS_IGNORE);
}

SCENARIO(the_last_too_long) {
    _Alignas(256) int values[ROOM] = {0};
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 1; round <= ROUNDS; round++) {
        values[0] = round;
        if (rank == 0)
            MPI_Send(values, mistake && round == ROUNDS ? 2 : 1, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(values, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* The arguments are the same in each round, since a library gives a freed handle to the next object. */
SCENARIO(of_types_and_communicators_that_come_and_go) {
    _Alignas(256) int values[4 * ROOM];
    for (int round = 0; round < 8; round++) {
        MPI_Comm comm;
        MPI_Comm_split(WORLD, 0, round % 2 ? -rank : rank, &comm);
        for (int stride = 1; stride <= 3; stride++) {
            MPI_Datatype type;
            MPI_Type_vector(ROOM, 1, rank == 0 ? stride : 1, MPI_INT, &type);
            MPI_Type_commit(&type);
            for (int again = 0; again < 4; again++) {
                fill(values, 4 * ROOM, 100 * round + 10 * stride + again + rank);
                MPI_Bcast(values, 1, type, 0, comm);
                MPI_Bcast(&round, 1, MPI_INT, 0, comm);
            }
            MPI_Type_free(&type);
        }
        MPI_Comm_free(&comm);
    }
}

/* There are more of them than the recorder has descriptors, with tags and addresses that lie far apart. */
SCENARIO(of_many_shapes) {
    enum { SHAPES = 1200, LARGEST_TAG = 32767 };
    static int far[SHAPES + ROOM];
    int near[SHAPES + ROOM];
    for (int shape = 0; shape < SHAPES; shape++)
        for (int again = 0; again < 3; again++)
            pass((shape % 2 ? far : near) + shape, 1 + shape % ROOM, 3 * shape + again, 0,
                 shape * again * 37 % LARGEST_TAG, MPI_STATUS_IGNORE);
}

/* The same call is made again while its last operation is pending. */
SCENARIO(of_one_buffer_to_several_requests) {
    enum { SENDS = 4 };
    int sent[ROOM], received[ROOM];
    MPI_Request requests[SENDS], request;
    for (int round = 0; round < ROUNDS / 10; round++) {
        fill(sent, ROOM, round);
        for (int i = 0; i < SENDS; i++) {
            MPI_Issend(sent, ROOM, MPI_INT, right, i, WORLD, &request);
            requests[i] = request;
        }
        for (int i = SENDS; i-- > 0;)
            MPI_Recv(received, ROOM, MPI_INT, left, i, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < SENDS; i++)
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}

enum { MOST_INTS = 64 };

SCENARIO(in_a_ring_blocking) {
    int sent[MOST_INTS], received[MOST_INTS], count = setting("INTS", 2);
    for (int round = setting("ROUNDS", ROUNDS); round > 0; round--) {
        fill(sent, count, 2 * round + rank);
        MPI_Sendrecv(sent, count, MPI_INT, right, 1, received, count, MPI_INT, left, 1, WORLD,
                     MPI_STATUS_IGNORE);
    }
}

SCENARIO(in_a_ring_persistent) {
    int sent[MOST_INTS], received[MOST_INTS], count = setting("INTS", 2);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Recv_init(received, count, MPI_INT, left, 1, WORLD, &requests[0]);
    MPI_Send_init(sent, count, MPI_INT, right, 1, WORLD, &requests[1]);
    for (int round = setting("ROUNDS", ROUNDS); round > 0; round--) {
        fill(sent, count, 2 * round + rank);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

SCENARIO(in_a_ring_nonblocking) {
    int sent[MOST_INTS], received[MOST_INTS], count = setting("INTS", 2);
    MPI_Request requests[2];
    for (int round = setting("ROUNDS", ROUNDS); round > 0; round--) {
        fill(sent, count, 2 * round + rank);
        MPI_Irecv(received, count, MPI_INT, left, 1, WORLD, &requests[0]);
        MPI_Isend(sent, count, MPI_INT, right, 1, WORLD, &requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
}
