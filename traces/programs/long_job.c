/* Loops of ROUNDS rounds, for a size cap to cut anywhere. The ranks write journals of unlike lengths.
 * Each round sleeps for PAUSE microseconds. */
#include "scenario.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 8, WIDE = 64, DEPTH = 4 };

static int rounds(void) { return setting("ROUNDS", 500); }

static void pace(void) {
    int microseconds = setting("PAUSE", 0);
    if (microseconds)
        usleep(microseconds);
}

static void pass_on(int round) {
    int values[COUNT];
    pace();
    fill(values, COUNT, round);
    if (rank == 0)
        MPI_Send(values, COUNT, MPI_INT, 1, round % 3, WORLD);
    if (rank == 1) {
        MPI_Recv(values, COUNT, MPI_INT, 0, round % 3, WORLD, MPI_STATUS_IGNORE);
        expect_filled("message", values, COUNT, round);
    }
}

/* Messages are always in flight, and receives always posted. There is no collective to cut at. */
SCENARIO(pipeline) {
    int in[DEPTH][COUNT], out[COUNT], last;
    MPI_Request receives[DEPTH], send, listener;
    MPI_Irecv(&last, 1, MPI_INT, MPI_ANY_SOURCE, 99, WORLD, &listener);
    MPI_Send_init(out, COUNT, MPI_INT, right, 7, WORLD, &send);
    for (int slot = 0; slot < DEPTH; slot++)
        MPI_Irecv(in[slot], COUNT, MPI_INT, slot % 2 ? MPI_ANY_SOURCE : left, 7, WORLD, &receives[slot]);
    for (int round = 0; round < rounds(); round += DEPTH) {
        for (int slot = 0; slot < DEPTH; slot++) {
            fill(out, COUNT, round + slot);
            MPI_Start(&send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            pass_on(round + slot);
        }
        for (int slot = DEPTH; slot-- > 0;) {
            MPI_Wait(&receives[slot], MPI_STATUS_IGNORE);
            expect_filled("pipeline", in[slot], COUNT, round + slot);
        }
        for (int slot = 0; round + DEPTH < rounds() && slot < DEPTH; slot++)
            MPI_Irecv(in[slot], COUNT, MPI_INT, slot % 2 ? MPI_ANY_SOURCE : left, 7, WORLD, &receives[slot]);
    }
    MPI_Send(&rank, 1, MPI_INT, right, 99, WORLD);
    MPI_Wait(&listener, MPI_STATUS_IGNORE);
    MPI_Request_free(&send);
}

SCENARIO(passing_communicators) {
    MPI_Comm lasting, passing;
    MPI_Comm_dup(WORLD, &lasting);
    for (int round = 0; round < rounds(); round++) {
        int values[WIDE], got[COUNT], sum;
        MPI_Message message;
        pace();
        MPI_Comm_dup(round % 2 ? lasting : WORLD, &passing);
        fill(values, WIDE, rank == 0 ? round : -1);
        MPI_Bcast(values, WIDE, MPI_INT, 0, passing);
        expect_filled("broadcast", values, WIDE, round);
        MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, lasting);
        MPI_Sendrecv(values, COUNT, MPI_INT, right, 0, got, COUNT, MPI_INT, left, 0, lasting,
                     MPI_STATUS_IGNORE);
        if (rank == 0)
            MPI_Send(values, COUNT, MPI_INT, 1, 1, lasting);
        if (rank == 1) {
            MPI_Mprobe(MPI_ANY_SOURCE, 1, lasting, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(got, COUNT, MPI_INT, &message, MPI_STATUS_IGNORE);
        }
        MPI_Comm_free(&passing);
    }
    MPI_Comm_free(&lasting);
}

static _Alignas(64) int fenced[1024], locked[1024];

SCENARIO(two_windows) {
    MPI_Win active, passive;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    fill(fenced, LENGTH(fenced), -2);
    MPI_Win_create(fenced, sizeof fenced, sizeof(int), MPI_INFO_NULL, comm, &active);
    MPI_Win_create(locked, sizeof locked, sizeof(int), MPI_INFO_NULL, WORLD, &passive);
    MPI_Comm_free(&comm);
    MPI_Win_lock_all(0, passive);
    MPI_Win_fence(0, active);
    for (int round = 0; round < rounds(); round++) {
        int values[COUNT], old[COUNT], one = 1, ticket;
        fill(values, COUNT, round);
        MPI_Put(values, COUNT, MPI_INT, right, 0, COUNT, MPI_INT, active);
        MPI_Get(old, COUNT, MPI_INT, right, 512, COUNT, MPI_INT, active);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 300, 1, MPI_INT, MPI_SUM, active);
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, passive);
        if (round % 2) /* every other fence has this one still under way */
            MPI_Win_flush(0, passive);
        MPI_Win_fence(0, active);
        MPI_Win_flush(0, passive);
        expect_filled("put", fenced, COUNT, round);
        pass_on(round);
        MPI_Win_fence(0, active);
    }
    MPI_Win_unlock_all(passive);
    MPI_Win_free(&passive);
    MPI_Win_free(&active);
}

/* Each round writes 1 MiB of journal at --data full. */
SCENARIO(bulk) {
    enum { LARGE = 1 << 18 };
    static int sent[LARGE], got[LARGE];
    fill(sent, LARGE, 0);
    for (int round = 0; round < rounds(); round++) {
        pace();
        sent[0] = round;
        MPI_Sendrecv(sent, LARGE, MPI_INT, right, 0, got, LARGE, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* About 12 MiB of payloads that take as much in Parquet. */
SCENARIO(incompressible) {
    static int sent[1 << 14], got[LENGTH(sent)];
    for (int round = 0; round < 192; round++) {
        for (int i = 0; i < LENGTH(sent); i++)
            sent[i] = mrand48();
        MPI_Sendrecv(sent, LENGTH(sent), MPI_INT, right, 0, got, LENGTH(got), MPI_INT, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
    }
}

SCENARIO(then_wait_for_ever) {
    printf("PID %d\n", getpid());
    if (rank == 0)
        MPI_Recv(&(int){0}, 1, MPI_INT, 1, 1000, WORLD, MPI_STATUS_IGNORE);
    pause();
}

/* The others are waiting when the last rank ends the job: by MPI_Abort, or with CRASHES by a signal. */
SCENARIO(then_abort) {
    MPI_Barrier(WORLD);
    if (right != 0)
        MPI_Barrier(WORLD);
    if (setting("CRASHES", 0))
        raise(SIGKILL);
    MPI_Abort(WORLD, 3);
}
