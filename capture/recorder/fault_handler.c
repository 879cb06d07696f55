#include "fault_handler.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "fence.h"
#include "recorder.h"

enum {
    /* A bare system call or setcontext gets past our wrappers, so the kernel is asked again this often. */
    RECHECK_NS = 1000 * 1000,
    /* After a fault, the kernel makes the copies for this long. A fault costs more than a system call, and
     * unmapped memory tends to be read again. */
    PAUSE_AFTER_FAULT_NS = 100 * 1000 * 1000,
#ifdef __x86_64__
    ADDRESS_BITS = 47,
#else
    ADDRESS_BITS = 48,
#endif
    SLEEP_NS = 20 * 1000,
    MAX_SLEEPS = 50 * 1000,
};

/* The C library's own sigaction. UCX and the sanitizers wrap the public name. */
extern int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static struct fault_signal {
    int number;
    struct sigaction programs; /* the program's own action */
    atomic_bool taken;         /* our handler is installed */
} faults[] = {{.number = SIGSEGV}, {.number = SIGBUS}};

#define EACH_FAULT(fault) for (struct fault_signal *fault = faults; fault < faults + 2; fault++)

/* A copy sets `copying` and then reads `withdrawals`. A thread that removes the handler increments
 * `withdrawals`, and then waits while `copying` is set. So no copy runs without the handler. */
static atomic_bool copying, ever_installed, is_disabled;
static atomic_uint withdrawals, withdrawals_under_way;

/* The result of this thread's last check that the handler can be relied on. It is valid until the time
 * `until`. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    volatile int64_t until; /* volatile, as the C library declares our wrappers to be leaf functions */
    unsigned withdrawals;
    bool is_safe;
} checked;

/* The range that this thread is reading in place, if any, and where to go on if that faults. */
static __thread __attribute__((tls_model("initial-exec"))) volatile struct {
    uintptr_t start, length;
} in_place;
static sigjmp_buf end_of_reading;

static void abandon_reading(void) { siglongjmp(end_of_reading, 1); }

static void on_fault(int number, siginfo_t *info, void *context);

/* Another thread may have been copying during a fork, and the child has no such thread to wait for. */
static void forget_copy(void) { copying = false; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_copy); }

/* Waits for another thread's copy to end. The wait is limited, since _Fork and clone run no fork handlers. */
static void await_copy(void) {
    for (int sleeps = 0; copying && !recorder_lock_is_mine && sleeps < MAX_SLEEPS; sleeps++)
        nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
}

/* Puts the program's action back if our handler is installed. Two threads may do this at once. If the
 * other has finished and set a new action since this thread's query, that new action must stay. */
static void restore_program_action(struct fault_signal *fault) {
    struct sigaction found;
    if (__sigaction(fault->number, NULL, &found) != 0 || found.sa_sigaction != on_fault)
        return;
    __sigaction(fault->number, &fault->programs, &found);
    fault->taken = false;
    if (found.sa_sigaction != on_fault && found.sa_sigaction != fault->programs.sa_sigaction)
        __sigaction(fault->number, &found, NULL);
}

/* Removes the handler, and keeps it out until end_withdrawal. It asks the kernel what is installed,
 * because the child of a vfork shares our variables but not our handlers. */
static void begin_withdrawal(void) {
    int saved_errno = errno;
    withdrawals_under_way++;
    withdrawals++;
    fence_heavy();
    await_copy();
    EACH_FAULT(fault) {
        if (ever_installed)
            restore_program_action(fault);
    }
    errno = saved_errno;
}

static void end_withdrawal(void) { withdrawals_under_way--; }

void fault_handler_withdraw(void) {
    begin_withdrawal();
    end_withdrawal();
}

/* Recovers from a fault of the recorder's. Any other signal is the program's: the handler is withdrawn and
 * the signal is sent again, so it arrives at the same instruction once this function has returned. A
 * program that survives it may get many more, as a garbage collector does, so the handler is never
 * installed again. */
static void on_fault(int number, siginfo_t *info, void *context) {
    bool was_sent = info->si_code <= 0 || (number == SIGBUS && info->si_code == BUS_MCEERR_AO);
    if (!was_sent && recoverable_copy_recover(context))
        return;
    if (!was_sent && (uintptr_t)info->si_addr - in_place.start < in_place.length)
        return recoverable_copy_divert(context, abandon_reading);
    int saved_errno = errno;
    is_disabled = true;
    fault_handler_withdraw();
    EACH_FAULT(fault) {
        bool was_called_by_later_handler = fault->number == number && atomic_exchange(&fault->taken, false);
        if (was_called_by_later_handler)
            __sigaction(number, &fault->programs, NULL);
    }
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0 && was_sent)
        raise(number);
    errno = saved_errno;
}

/* Installs our handler for one signal, unless it is there. Returns whether it can be relied on. */
static bool take(struct fault_signal *fault) {
    static const struct sigaction ours = {.sa_sigaction = on_fault,
                                          .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    struct sigaction current;
    if (__sigaction(fault->number, NULL, &current) != 0)
        return false;
    /* Code that saved and restored our handler with `signal`, bypassing the wrappers, has dropped
     * SA_SIGINFO. Without that flag, the handler cannot tell a fault's cause. */
    if (current.sa_sigaction == on_fault) {
        fault->taken = true;
        return current.sa_flags & SA_SIGINFO;
    }
    /* Our handler was replaced behind the wrappers. The new one may pass signals on to ours, so ours must
     * not be installed on top and pass them back. */
    if (fault->taken)
        is_disabled = true;
    if (is_disabled || current.sa_handler == SIG_IGN) /* exec preserves SIG_IGN, but not a handler */
        return false;
    fault->programs = current;
    ever_installed = true;
    return fault->taken = __sigaction(fault->number, &ours, NULL) == 0;
}

/* A fault whose signal is blocked ends the process, so both signals must be unblocked. The query also
 * shows whether calls reach our wrappers, which clear checked.until. They do not if the C library was
 * loaded first. */
static bool mask_can_be_relied_on(void) {
    sigset_t blocked;
    checked.until = 1;
    bool answered = pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0;
    bool is_wrapped = checked.until == 0;
    return answered && is_wrapped && !sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGBUS);
}

__attribute__((noinline)) static void check(void) {
    checked.withdrawals = withdrawals;
    bool is_safe = !is_disabled && withdrawals_under_way == 0 && mask_can_be_relied_on();
    EACH_FAULT(fault) { is_safe = is_safe && take(fault); }
    checked.is_safe = is_safe;
    checked.until = recorder.now + RECHECK_NS;
}

static inline bool begin_copy(void) {
    atomic_store_explicit(&copying, true, memory_order_relaxed);
    fence_light();
    if (recorder.now >= checked.until || checked.withdrawals != withdrawals)
        check();
    return checked.is_safe;
}

static inline bool end_copy(bool copied) {
    atomic_store_explicit(&copying, false, memory_order_release);
    if (!copied && checked.is_safe) {
        checked.is_safe = false;
        checked.until = recorder.now + PAUSE_AFTER_FAULT_NS;
    }
    return copied;
}

bool fault_handler_gather(void *to, const struct runs *list, size_t count) {
    return end_copy(begin_copy() && recoverable_copy(to, list, count));
}

bool fault_handler_probe(uintptr_t address) {
    return end_copy(begin_copy() && recoverable_copy_probe(address));
}

bool fault_handler_copy(void *to, uintptr_t from, size_t length) {
    return end_copy(begin_copy() && recoverable_copy_run(to, from, length));
}

static bool try_reading(void (*read)(void *), void *context) {
    if (sigsetjmp(end_of_reading, 0) != 0)
        return false;
    read(context);
    return true;
}

bool fault_handler_read(uintptr_t start, size_t length, void (*read)(void *), void *context) {
    /* A fault outside the address space does not report its address, so on_fault would not recognise it. */
    if ((start | length | (start + length)) >> ADDRESS_BITS)
        return false;
    bool was_read = false;
    if (begin_copy() && recoverable_copy_probe(start)) {
        in_place.start = start;
        in_place.length = length;
        was_read = try_reading(read, context);
        in_place.length = 0;
    }
    return end_copy(was_read);
}

/* The wrappers of the C library's signal functions. The jumps that restore a saved mask are not wrapped:
 * swapcontext may return more than once, and coroutines would pay for a check at every switch. */

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
extern sighandler_t bsd_signal(int number, sighandler_t handler);

/* __sysv_signal is what `signal` means to a program that is compiled as strict C. */
#define LIKE_SIGNAL(X) X(signal) X(__sysv_signal) X(sysv_signal) X(bsd_signal) X(ssignal) X(sigset)
#define LIKE_SIGPROCMASK(X) X(sigprocmask) X(pthread_sigmask)
#define LIKE_SIGBLOCK(X) X(sigblock) X(sigsetmask) X(sighold)
#define WRAPPED(X)                                                                                           \
    X(sigaction) X(sigignore) X(siginterrupt) LIKE_SIGNAL(X) LIKE_SIGPROCMASK(X) LIKE_SIGBLOCK(X)

#define DECLARE(name) static _Atomic(__typeof__(&name)) next_##name;
WRAPPED(DECLARE)

/* The real functions are found at load time, because a signal handler may call a wrapper and must not call
 * dlsym. */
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

EXPORT int sigignore(int number) { return WITHOUT_HANDLER(number, NEXT(sigignore)(number)); }

EXPORT int siginterrupt(int number, int interrupts) {
    return WITHOUT_HANDLER(number, NEXT(siginterrupt)(number, interrupts));
}

#define WRAP_SIGNAL(name)                                                                                    \
    EXPORT sighandler_t name(int number, sighandler_t handler) {                                             \
        return WITHOUT_HANDLER(number, NEXT(name)(number, handler));                                         \
    }
LIKE_SIGNAL(WRAP_SIGNAL)

#define WRAP_SIGPROCMASK(name)                                                                               \
    EXPORT int name(int how, const sigset_t *set, sigset_t *old) {                                           \
        checked.until = 0;                                                                                   \
        return NEXT(name)(how, set, old);                                                                    \
    }
LIKE_SIGPROCMASK(WRAP_SIGPROCMASK)

#define WRAP_SIGBLOCK(name)                                                                                  \
    EXPORT int name(int signals) {                                                                           \
        checked.until = 0;                                                                                   \
        return NEXT(name)(signals);                                                                          \
    }
LIKE_SIGBLOCK(WRAP_SIGBLOCK)
