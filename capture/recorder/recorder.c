#include "recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "converter.h"
#include "device/vendor.h"
#include "evidence.h"
#include "fault_handler.h"
#include "fence.h"
#include "job.h"
#include "journal_writer.h"
#include "kernels/log.h"
#include "manifest.h"
#include "safe_copy.h"
#include "settings.h"

struct recorder recorder;
__thread struct call *recorder_outer_call;
__thread bool recorder_lock_is_mine;

/* __builtin_setjmp saves a tenth of the state that sigsetjmp does, but a sanitizer cannot follow it. */
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static sigjmp_buf step_end;
#define STEP_HAS_FAILED() sigsetjmp(step_end, 0)
#define FAIL_STEP() siglongjmp(step_end, 1)
#else
static void *step_end[5];
#define STEP_HAS_FAILED() __builtin_setjmp(step_end)
#define FAIL_STEP() __builtin_longjmp(step_end, 1)
#endif

/* Writes to standard error without raising a signal in the program. It may be a pipe that nobody reads
 * (SIGPIPE), or a file at its size limit (SIGXFSZ). */
static void write_without_signals(const char *line, size_t length) {
    sigset_t raised, previous;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &previous);
    if (write(STDERR_FILENO, line, length) < 0 && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

void recorder_say(const char *format, ...) {
    char text[900], line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* One write, so that ranks do not interleave and the program's stdio is left alone. */
    write_without_signals(line, snprintf(line, sizeof line, "verbatim: %s\n", text));
}

static void stop(const char *cause) {
    if (atomic_exchange(&recorder.state, STATE_OFF) != STATE_OFF) {
        recorder_say("stopped recording, and the job goes on: %s", cause);
        journal_abandon(cause);
    }
}

COLD void recorder_fail(const char *format, ...) {
    char cause[800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    stop(cause);
    journal_detach(0);
    FAIL_STEP();
}

NOINLINE void *recorder_allocate(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

NOINLINE void *recorder_resize(void *items, size_t count, size_t size) {
    void *memory = reallocarray(items, MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

int recorder_renumber_descriptor(int descriptor) {
    enum { FIRST_DESCRIPTOR = 200 };
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, FIRST_DESCRIPTOR);
    if (moved < 0)
        moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(descriptor);
    return moved;
}

/* The recorder's lock is a biased lock, because most programs make all calls from one thread.
 *
 * 1. The thread that starts the recorder owns the bias. It locks without an atomic instruction: it sets
 *    bias_owner_holds_lock, and checks that lock_is_biased is still set.
 * 2. Any other thread takes the spin lock `locked`. The first to do so clears lock_is_biased, and waits
 *    until the owner has unlocked. The fences of fence.h make sure that one of the two threads sees the
 *    other's store.
 * 3. From then on, all threads use the spin lock. */
static atomic_bool locked, lock_is_biased, bias_owner_holds_lock;
static __thread __attribute__((tls_model("initial-exec"))) bool is_bias_owner;

static void back_off(unsigned tries) {
    int saved_errno = errno;
    if (tries < 64)
        sched_yield();
    else /* the C library's nanosleep is a cancellation point */
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 20000}, NULL);
    errno = saved_errno;
}

/* The slow path: takes the spin lock, and revokes the bias if it is still there. */
NOINLINE static bool await_lock(void) {
    /* This thread still holds the lock, so a signal handler has jumped out of a step and left it half
     * done. */
    if (recorder_lock_is_mine) {
        stop("a signal handler jumped out of the recorder");
        return false;
    }
    if (is_bias_owner)
        atomic_store_explicit(&bias_owner_holds_lock, is_bias_owner = false, memory_order_release);
    for (unsigned tries = 0; atomic_exchange_explicit(&locked, true, memory_order_acquire); back_off(tries++))
        if (!recorder_wanted())
            return false;
    recorder_lock_is_mine = true;
    if (!atomic_load_explicit(&lock_is_biased, memory_order_relaxed))
        return true;
    lock_is_biased = false;
    fence_heavy();
    for (unsigned tries = 0; bias_owner_holds_lock; back_off(tries++))
        if (!recorder_wanted()) {
            recorder_unlock();
            return false;
        }
    return true;
}

/* The caller holds the spin lock. From here on it holds the lock by the bias instead. */
static void bias_lock_to_this_thread(void) {
    fence_start();
    lock_is_biased = bias_owner_holds_lock = is_bias_owner = true;
    locked = false;
}

bool recorder_lock(void) {
    if (!is_bias_owner || recorder_lock_is_mine)
        return await_lock();
    atomic_store_explicit(&bias_owner_holds_lock, true, memory_order_relaxed);
    fence_light();
    if (!atomic_load_explicit(&lock_is_biased, memory_order_relaxed))
        return await_lock();
    return recorder_lock_is_mine = true;
}

void recorder_unlock(void) {
    recorder_lock_is_mine = false;
    atomic_store_explicit(is_bias_owner ? &bias_owner_holds_lock : &locked, false, memory_order_release);
}

/* A thread that is cancelled in a step, as in a write to the journal, would keep the lock for ever. Turning
 * cancellation off is slow, so steps do that only once the program has cancelled a thread. The lock guards
 * both variables. */
static bool program_cancels;
static int cancel_state;

EXPORT int pthread_cancel(pthread_t thread) {
    if (recorder_wanted() && !recorder_lock_is_mine && recorder_lock()) {
        program_cancels = true;
        recorder_unlock();
    }
    __typeof__(&pthread_cancel) next = dlsym(RTLD_NEXT, "pthread_cancel");
    return next(thread);
}

/* How much of the journal the child of a fork inherits. A child that is forked before its parent has
 * communicated may go on to communicate with the objects that it inherits, so it needs their definitions.
 * Any other child is taken for a helper process: it inherits 0 bytes and is not recorded. */
static __thread __attribute__((tls_model("initial-exec"))) uint64_t inherited_bytes;

static void flush_for_child(void *unused) {
    (void)unused;
    if (recorder.has_communicated)
        return;
    journal_commit();
    journal_flush();
    inherited_bytes = journal_position();
}

static bool run(void (*step)(void *), void *context, bool keeps_lock);

/* If the child is to be recorded, the lock stays held across the fork, so that the child's state is
 * consistent. */
static void before_fork(void) {
    inherited_bytes = 0;
    if (recorder_lock_is_mine || recorder.state != STATE_RECORDING)
        return;
    if (!run(flush_for_child, NULL, true))
        inherited_bytes = 0;
    if (!inherited_bytes && recorder_lock_is_mine)
        recorder_unlock();
}

static void after_fork_in_parent(void) {
    if (inherited_bytes)
        recorder_unlock();
}

static void after_fork_in_child(void) {
    /* A signal handler that forks may return into the step that it interrupted, so the ring must stay
     * mapped. */
    if (recorder.state == STATE_RECORDING && recorder_lock_is_mine && !inherited_bytes)
        recorder.state = STATE_OFF;
    else if (recorder.state == STATE_RECORDING)
        recorder.state = journal_detach(inherited_bytes) ? STATE_FORKED : STATE_OFF;
    if (inherited_bytes)
        recorder_unlock();
}

COLD static void start(void) {
    const char *folder = settings_text("VERBATIM_DIR", NULL);
    if (!folder)
        recorder_fail("VERBATIM_DIR is not set");
    settings_read();
    if (!settings_select_this_rank()) {
        recorder.state = STATE_OFF;
        return;
    }
    bias_lock_to_this_thread();
    clock_start();
    recorder_clock();
    safe_copy_start();
    journal_open(folder);
    evidence_start();
    recorder.state = STATE_RECORDING;
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    settings_note();
    manifest_describe_process();
}

COLD static void start_as_child(void) {
    safe_copy_start();
    journal_open(recorder.folder);
    recorder.state = STATE_RECORDING;
    journal_note("pid", "%d", getpid());
    journal_note("parent_pid", "%d", getppid());
}

COLD static bool start_if_due(void) {
    if (recorder.state == STATE_UNSTARTED)
        start();
    else if (recorder.state == STATE_FORKED)
        start_as_child();
    return recorder.state == STATE_RECORDING;
}

static bool is_recording(void) {
    return atomic_load_explicit(&recorder.state, memory_order_relaxed) == STATE_RECORDING;
}

/* Caches the address of errno, since each use of that macro is a call into the C library. */
static int *own_errno(void) {
    static __thread __attribute__((tls_model("initial-exec"))) int *address;
    return address ?: (address = &errno);
}

FLATTEN static bool run(void (*step)(void *), void *context, bool keeps_lock) {
    if (!recorder_lock())
        return false;
    if (program_cancels)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int saved_errno = *own_errno();
    if (STEP_HAS_FAILED()) {
        /* recorder_fail has turned the recorder off. */
    } else if (is_recording() || start_if_due()) {
        recorder.steps++;
        step(context);
        journal_end_step();
    }
    bool recording = is_recording();
    *own_errno() = saved_errno;
    if (program_cancels)
        pthread_setcancelstate(cancel_state, &cancel_state);
    if (!keeps_lock)
        recorder_unlock();
    return recording;
}

bool recorder_run(void (*step)(void *), void *context) { return run(step, context, false); }

COLD void recorder_finish(const char *ending) {
    kernels_collect();
    journal_note("ending", "%s", ending);
    journal_close();
    recorder.state = STATE_OFF;
    fault_handler_withdraw();
    converter_finish(recorder.folder, journal_name());
}

static void finish_at_exit(void *unused) {
    (void)unused;
    recorder_finish("exited");
}

static void run_at_exit(void (*step)(void *)) {
    /* Inside a call, the process may be dying in a signal handler that interrupted a step. */
    if (recorder.state == STATE_RECORDING && !recorder_outer_call && !recorder_lock_is_mine)
        recorder_run(step, NULL);
}

static void after_destructors(int status, void *unused) {
    (void)status, (void)unused;
    run_at_exit(finish_at_exit);
}

/* The destructors of the program's libraries run after ours, and one of them may finalise MPI. An exit
 * handler that is registered now runs after them all. But meanwhile a GPU runtime ends too, and the recorder
 * must not call it. */
static void finish_or_postpone(void *unused) {
    vendor_withdraw_all();
    if (!job_runs(LAYER_MPI) || on_exit(after_destructors, NULL) != 0)
        finish_at_exit(unused);
}

__attribute__((destructor)) static void on_exit_of_process(void) { run_at_exit(finish_or_postpone); }
