#include "guard.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "recorder.h"

enum {
    /* A bare system call or setcontext gets past our wrappers, so the kernel is asked again this often. */
    RECHECK_NS = 1000 * 1000,
    /* A fault costs more than a system call, and memory that is gone tends to be read again. */
    PAUSE_AFTER_FAULT_NS = 100 * 1000 * 1000,
    NAP_NS = 20 * 1000,
    MOST_NAPS = 50 * 1000,
};

/* The C library's own. UCX and the sanitizers wrap sigaction. */
extern int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static struct fault_signal {
    int number;
    struct sigaction programs;
    atomic_bool taken;
} faults[] = {{.number = SIGSEGV}, {.number = SIGBUS}};

#define EACH_FAULT(fault) for (struct fault_signal *fault = faults; fault < faults + 2; fault++)

/* A copy sets `copying` and then reads `withdrawals`. Whoever removes the handler counts a withdrawal, and
 * then waits while `copying` is set. So no copy runs without the handler. */
static atomic_bool copying, ever_installed, given_up;
static atomic_uint withdrawals, withdrawals_under_way;

/* What this thread last found. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    volatile int64_t until; /* the C library declares our wrappers to be leaves, which leave it alone */
    unsigned withdrawals;
    bool is_safe;
} checked;

static void on_fault(int number, siginfo_t *info, void *context);

/* The wait is limited, since the thread that was copying may have been left behind by a fork. */
static void await_copy(void) {
    for (int naps = 0; copying && !recorder_lock_is_mine && naps < MOST_NAPS; naps++)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

static void give_back(struct fault_signal *fault) {
    __sigaction(fault->number, &fault->programs, NULL);
    fault->taken = false;
}

/* It asks the kernel, because the child of a vfork shares our variables but not our handlers. */
static void begin_withdrawal(void) {
    int saved_errno = errno;
    withdrawals_under_way++;
    withdrawals++;
    await_copy();
    struct sigaction current;
    EACH_FAULT(fault) {
        bool answered = ever_installed && __sigaction(fault->number, NULL, &current) == 0;
        if (answered && current.sa_sigaction == on_fault)
            give_back(fault);
    }
    errno = saved_errno;
}

static void end_withdrawal(void) { withdrawals_under_way--; }

void guard_withdraw(void) {
    begin_withdrawal();
    end_withdrawal();
}

/* A signal that is not ours is sent again, and arrives at the same instruction once this has returned. A
 * program that survives it may get many more, as a garbage collector does, so it is left alone from then on.
 */
static void on_fault(int number, siginfo_t *info, void *context) {
    bool was_sent = info->si_code <= 0 || (number == SIGBUS && info->si_code == BUS_MCEERR_AO);
    if (!was_sent && guarded_copy_recover(context))
        return;
    int saved_errno = errno;
    given_up = true;
    guard_withdraw();
    EACH_FAULT(fault) {
        bool was_called_by_a_usurper = fault->number == number && fault->taken;
        if (was_called_by_a_usurper)
            give_back(fault);
    }
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0 && was_sent)
        raise(number);
    errno = saved_errno;
}

static bool take(struct fault_signal *fault) {
    static const struct sigaction ours = {.sa_sigaction = on_fault,
                                          .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigaction current;
    if (__sigaction(fault->number, NULL, &current) != 0)
        return false;
    if (current.sa_sigaction == on_fault)
        return fault->taken = true;
    /* Whoever replaced our handler unseen may pass signals on to it, so it must not pass them back. */
    if (fault->taken)
        given_up = true;
    if (given_up || current.sa_handler == SIG_IGN) /* exec keeps that, but not a handler */
        return false;
    fault->programs = current;
    ever_installed = true;
    return fault->taken = __sigaction(fault->number, &ours, NULL) == 0;
}

/* A fault whose signal is blocked ends the process. The question also shows whether calls reach our wrappers,
 * which they do not if the C library was loaded first. */
static bool mask_can_be_relied_on(void) {
    sigset_t blocked;
    checked.until = 1;
    bool answered = pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0;
    bool is_wrapped = checked.until == 0;
    return answered && is_wrapped && !sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGBUS);
}

__attribute__((noinline)) static void check(void) {
    checked.withdrawals = withdrawals;
    bool is_safe = !given_up && withdrawals_under_way == 0 && mask_can_be_relied_on();
    EACH_FAULT(fault) { is_safe = is_safe && take(fault); }
    checked.is_safe = is_safe;
    checked.until = recorder.now + RECHECK_NS;
}

bool guard_gather(void *to, const struct runs *list, size_t count) {
    copying = true;
    if (recorder.now >= checked.until || checked.withdrawals != withdrawals)
        check();
    bool copied = checked.is_safe && guarded_copy(to, list, count);
    atomic_store_explicit(&copying, false, memory_order_release);
    if (checked.is_safe && !copied) {
        checked.is_safe = false;
        checked.until = recorder.now + PAUSE_AFTER_FAULT_NS;
    }
    return copied;
}

/* The wrappers. */

#define WRAPPED(X) X(sigaction) X(signal) X(__sysv_signal) X(sigprocmask) X(pthread_sigmask)

#define DECLARE(name) static _Atomic(__typeof__(&name)) next_##name;
WRAPPED(DECLARE)

/* A signal handler may call them, and must not call dlsym. */
__attribute__((constructor)) static void find_next_definitions(void) {
#define FIND(name) next_##name = dlsym(RTLD_NEXT, #name);
    WRAPPED(FIND)
}

/* Another module's constructor may come before ours. */
#define NEXT(name) (next_##name ?: (find_next_definitions(), next_##name))

#define WITHOUT_HANDLER(number, call)                                                                        \
    ({                                                                                                       \
        bool is_fault = number == SIGSEGV || number == SIGBUS;                                               \
        if (is_fault)                                                                                        \
            begin_withdrawal();                                                                              \
        __auto_type result = call;                                                                           \
        if (is_fault)                                                                                        \
            end_withdrawal();                                                                                \
        result;                                                                                              \
    })

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return WITHOUT_HANDLER(number, NEXT(sigaction)(number, action, old));
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    return WITHOUT_HANDLER(number, NEXT(signal)(number, handler));
}

/* It is what `signal` means to a program that is compiled as strict C. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
    return WITHOUT_HANDLER(number, NEXT(__sysv_signal)(number, handler));
}

EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    checked.until = 0;
    return NEXT(sigprocmask)(how, set, old);
}

EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    checked.until = 0;
    return NEXT(pthread_sigmask)(how, set, old);
}
