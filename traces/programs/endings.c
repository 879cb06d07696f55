/* Jobs that do not finish. Rank 0 first sends five messages to rank 1. */
#include "scenario.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

enum { MESSAGES = 5, UNSENT_TAG = 9, STUCK_MICROSECONDS = 100 * 1000 };

static int value;

static void send_some(void) {
    for (value = 0; value < MESSAGES; value++) {
        if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        if (rank == 1)
            MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* When the probe returns, rank 0 is certainly inside its send, and stays there until rank 1 receives. */
static void end_rank_1(void (*end)(void)) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    send_some();
    if (rank == 0) {
        MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
        return;
    }
    MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    if (mistake)
        end();
    MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void write_through_null(void) {
    volatile int *volatile nowhere = NULL;
    *nowhere = 1;
}

static void kill_self(void) { raise(SIGKILL); }
static void abort_job(void) { MPI_Abort(WORLD, 3); }

SCENARIO(segfault) { end_rank_1(write_through_null); }
SCENARIO(killed) { end_rank_1(kill_self); }
SCENARIO(aborted) { end_rank_1(abort_job); }

static char stuck_line[32];
static int stuck_length;

static void say_stuck(int signal_number) {
    if (write(STDOUT_FILENO, stuck_line, stuck_length) < 0)
        _exit(signal_number);
}

/* Prints "STUCK pid" once the rank has spun for a while. The timer counts processor time, so even on a busy
 * machine the rank is inside its next call by then. */
static void announce_when_stuck(void) {
    if (!mistake)
        return;
    stuck_length = snprintf(stuck_line, sizeof stuck_line, "STUCK %d\n", getpid());
    signal(SIGPROF, say_stuck);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = STUCK_MICROSECONDS}, NULL);
}

/* Each rank waits for its left neighbour. Only a rank that sends first breaks the circle. */
SCENARIO(circular_wait) {
    bool sends_first = rank == 0 && !mistake;
    send_some();
    announce_when_stuck();
    if (sends_first)
        MPI_Send(&value, 1, MPI_INT, right, 0, WORLD);
    MPI_Recv(&value, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
    if (!sends_first)
        MPI_Send(&value, 1, MPI_INT, right, 0, WORLD);
}

/* Rank 2 misses a barrier, because it waits for a message from rank 1. */
SCENARIO(missed_barrier) {
    MPI_Request request;
    send_some();
    if (rank == 1 && !mistake)
        MPI_Send(&value, 1, MPI_INT, 2, UNSENT_TAG, WORLD);
    announce_when_stuck();
    if (rank == 2) {
        MPI_Irecv(&value, 1, MPI_INT, 1, UNSENT_TAG, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
}
