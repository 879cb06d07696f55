/* Tells "verbatim record" whether a signal that it got was sent to the job too. The kernel does not say if a
 * signal was for one process, for its group, or for each process of a batch job. This one stands beside the
 * job in that group, so it gets a signal in just the last two cases.
 *
 * It writes one byte when it is ready. Then it answers each signal number that it reads with one byte,
 * which is 1 if it got that signal. */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A batch system signals the processes one after another, so this one's turn may be yet to come. */
static const struct timespec patience = {.tv_nsec = 100 * 1000 * 1000};

int main(void) {
    /* A signal from "pkill verbatim" misses the job, so it must miss this process too. */
    prctl(PR_SET_NAME, "signal-sentinel");
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    unsigned char number, has_arrived = 0;
    while (write(STDOUT_FILENO, &has_arrived, 1) == 1 && read(STDIN_FILENO, &number, 1) == 1) {
        sigemptyset(&signals);
        sigaddset(&signals, number);
        has_arrived = sigtimedwait(&signals, NULL, &patience) == number;
    }
    return 0;
}
