/* The window that the one-sided programs share: ints, aligned, and blank at first. */
#ifndef WINDOW_H
#define WINDOW_H

#include "scenario.h"

/* A multiple of 16 bytes on every rank, because MPICH 4.0 shifts accesses to any other window. */
enum { WINDOW_INTS = 1024 };

static MPI_Win window;
static int *exposed;

/* Blanks the window in an epoch of its own, after which every rank may access it. */
static inline void blank_window(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    blank(exposed, WINDOW_INTS);
    MPI_Win_unlock(rank, window);
    MPI_Barrier(WORLD);
}

static inline void open_window_with(MPI_Info info) {
    MPI_Win_allocate(WINDOW_INTS * sizeof(int), sizeof(int), info, WORLD, &exposed, &window);
    blank_window();
}

/* After a passive epoch, waits for the other ranks and makes their updates visible here. */
static inline void settle(void) {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    MPI_Win_unlock(rank, window);
}

static inline MPI_Group group_of_one(int member) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

/* Exposes this rank to the one on its left, and opens access to the one on its right. */
static inline void post_and_start(void) {
    MPI_Group origin = group_of_one(left), target = group_of_one(right);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static inline void complete_and_wait(void) {
    MPI_Win_complete(window);
    MPI_Win_wait(window);
}

/* A message with no data, which only orders. */
static inline void notify(int peer) { MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD); }
static inline void await(int peer) { MPI_Recv(NULL, 0, MPI_INT, peer, 0, WORLD, MPI_STATUS_IGNORE); }

/* A scenario with a fresh window around it. */
#define WINDOW_SCENARIO(name)                                                                                \
    static void name##_body(void);                                                                           \
    SCENARIO(name) {                                                                                         \
        open_window_with(MPI_INFO_NULL);                                                                     \
        name##_body();                                                                                       \
        MPI_Win_free(&window);                                                                               \
    }                                                                                                        \
    static void name##_body(void)

#endif
