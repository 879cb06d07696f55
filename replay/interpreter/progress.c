/* Each rank keeps the number of its event in a file. It is written a few times a second while the
 * rank moves, and once more when it has stood still for a second. */
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "interpreter.h"

static int file = -1;
static volatile int64_t current;

static void write_current(int signal) {
    (void)signal;
    int64_t seq = current;
    ssize_t written = pwrite(file, &seq, sizeof seq, 0);
    (void)written; /* without it, a hang is only told less exactly */
}

void progress_start(void) {
    file = open(plan_path("%d.event", own_rank), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = write_current, .sa_flags = SA_RESTART}, NULL);
}

void progress_finish(void) {
    enum { DONE = -3 };
    current = DONE;
    write_current(0);
}

void progress_note(int64_t seq) {
    static int64_t last_quarter;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    current = seq;
    int64_t quarter = 4 * now.tv_sec + now.tv_nsec / 250000000;
    if (file < 0 || quarter == last_quarter)
        return;
    last_quarter = quarter;
    write_current(0);
    alarm(1);
}
