#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "converter.h"
#include "evidence.h"
#include "fault_handler.h"
#include "fence.h"
#include "journal_writer.h"
#include "kernels/log.h"
#include "manifest.h"
#include "safe_copy.h"
#include "settings.h"

struct recorder recorder;
__thread struct call *recorder_outer_call;
__thread bool recorder_lock_is_mine;

/* The compiler's own jump saves a tenth of what the C library's does, but a sanitizer cannot follow it. */
#if defined(__clang__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static sigjmp_buf step_end;
#define STEP_HAS_FAILED() sigsetjmp(step_end, 0)
#define FAIL_STEP() siglongjmp(step_end, 1)
#else
static void *step_end[5];
#define STEP_HAS_FAILED() __builtin_setjmp(step_end)
#define FAIL_STEP() __builtin_longjmp(step_end, 1)
#endif

/* Standard error may be a pipe that nobody reads, or a file at its size limit. */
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

RARE void recorder_fail(const char *format, ...) {
    char cause[800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    stop(cause);
    journal_detach(0);
    FAIL_STEP();
}

APART void *recorder_allocate(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

APART void *recorder_resize(void *items, size_t count, size_t size) {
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

/* Most programs make all calls from one thread. So the thread that starts the recorder is favoured: it takes
 * the lock without an atomic instruction, until another has asked for it. */
static atomic_bool locked, favour_is_granted, favoured_is_inside;
static __thread __attribute__((tls_model("initial-exec"))) bool is_favoured;

static void give_way(unsigned tries) {
    int saved_errno = errno;
    if (tries < 64)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    errno = saved_errno;
}

APART static bool await_lock(void) {
    /* A signal handler has jumped out of a step, whose work is left half done. */
    if (recorder_lock_is_mine) {
        stop("a signal handler jumped out of the recorder");
        return false;
    }
    if (is_favoured)
        atomic_store_explicit(&favoured_is_inside, is_favoured = false, memory_order_release);
    for (unsigned tries = 0; atomic_exchange_explicit(&locked, true, memory_order_acquire); give_way(tries++))
        if (!recorder_wanted())
            return false;
    recorder_lock_is_mine = true;
    if (!atomic_load_explicit(&favour_is_granted, memory_order_relaxed))
        return true;
    favour_is_granted = false;
    fence_heavy();
    for (unsigned tries = 0; favoured_is_inside; give_way(tries++))
        if (!recorder_wanted()) {
            recorder_unlock();
            return false;
        }
    return true;
}

/* Changes the way in which this thread holds the lock. */
static void favour_this_thread(void) {
    fence_start();
    favour_is_granted = favoured_is_inside = is_favoured = true;
    locked = false;
}

bool recorder_lock(void) {
    if (!is_favoured || recorder_lock_is_mine)
        return await_lock();
    atomic_store_explicit(&favoured_is_inside, true, memory_order_relaxed);
    fence_light();
    if (!atomic_load_explicit(&favour_is_granted, memory_order_relaxed))
        return await_lock();
    return recorder_lock_is_mine = true;
}

void recorder_unlock(void) {
    recorder_lock_is_mine = false;
    atomic_store_explicit(is_favoured ? &favoured_is_inside : &locked, false, memory_order_release);
}

/* A child that is forked before its parent has moved any data may go on to communicate with the
 * objects that it inherits. Any other child is only a helper. */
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
    /* A signal handler that forks may return into the step that it interrupted, which needs its ring. */
    if (recorder.state == STATE_RECORDING && recorder_lock_is_mine && !inherited_bytes)
        recorder.state = STATE_OFF;
    else if (recorder.state == STATE_RECORDING)
        recorder.state = journal_detach(inherited_bytes) ? STATE_FORKED : STATE_OFF;
    if (inherited_bytes)
        recorder_unlock();
}

RARE static void start(void) {
    const char *folder = settings_text("VERBATIM_DIR", NULL);
    if (!folder)
        recorder_fail("VERBATIM_DIR is not set");
    settings_read();
    if (!settings_select_this_rank()) {
        recorder.state = STATE_OFF;
        return;
    }
    favour_this_thread();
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

RARE static void start_as_child(void) {
    safe_copy_start();
    journal_open(recorder.folder);
    recorder.state = STATE_RECORDING;
    journal_note("pid", "%d", getpid());
    journal_note("parent_pid", "%d", getppid());
}

RARE static bool start_if_due(void) {
    if (recorder.state == STATE_UNSTARTED)
        start();
    else if (recorder.state == STATE_FORKED)
        start_as_child();
    return recorder.state == STATE_RECORDING;
}

static bool is_recording(void) {
    return atomic_load_explicit(&recorder.state, memory_order_relaxed) == STATE_RECORDING;
}

/* Naming errno is a call into the C library. */
static int *own_errno(void) {
    static __thread __attribute__((tls_model("initial-exec"))) int *address;
    return address ?: (address = &errno);
}

FLATTEN static bool run(void (*step)(void *), void *context, bool keeps_lock) {
    if (!recorder_lock())
        return false;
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
    if (!keeps_lock)
        recorder_unlock();
    return recording;
}

bool recorder_run(void (*step)(void *), void *context) { return run(step, context, false); }

RARE void recorder_finish(const char *ending) {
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

__attribute__((destructor)) static void on_exit_of_process(void) {
    /* Inside a call, the process may be dying in a signal handler that interrupted a step. */
    if (recorder.state == STATE_RECORDING && !recorder_outer_call && !recorder_lock_is_mine)
        recorder_run(finish_at_exit, NULL);
}
