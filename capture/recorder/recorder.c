#include "recorder.h"

#include <errno.h>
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
#include "journal_writer.h"
#include "kernels/log.h"
#include "manifest.h"
#include "safe_copy.h"
#include "settings.h"

struct recorder recorder;
__thread struct call *recorder_outer_call;
__thread bool recorder_lock_is_mine;

static sigjmp_buf step_end;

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

void recorder_fail(const char *format, ...) {
    char cause[800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    stop(cause);
    journal_detach(0);
    siglongjmp(step_end, 1);
}

void *recorder_allocate(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

void *recorder_resize(void *items, size_t count, size_t size) {
    void *memory = reallocarray(items, MAX(count, 1), size);
    if (!memory)
        recorder_fail("out of memory");
    return memory;
}

bool recorder_await_lock(void) {
    /* A signal handler has jumped out of a step, whose work is left half done. */
    if (recorder_lock_is_mine) {
        stop("a signal handler jumped out of the recorder");
        return false;
    }
    int saved_errno = errno;
    for (unsigned tries = 0; recorder_wanted() && !recorder_try_lock(); tries++)
        if (tries < 64)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    errno = saved_errno;
    return recorder_lock_is_mine;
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

static bool run_locked(void (*step)(void *), void *context);

static void before_fork(void) {
    inherited_bytes = 0;
    if (recorder_lock_is_mine || recorder.state != STATE_RECORDING || !recorder_lock())
        return;
    int saved_errno = errno;
    if (!run_locked(flush_for_child, NULL))
        inherited_bytes = 0;
    errno = saved_errno;
    if (!inherited_bytes)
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

static void start(void) {
    const char *folder = settings_text("VERBATIM_DIR", NULL);
    if (!folder)
        recorder_fail("VERBATIM_DIR is not set");
    settings_read();
    if (!settings_select_this_rank()) {
        recorder.state = STATE_OFF;
        return;
    }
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

static void start_as_child(void) {
    safe_copy_start();
    journal_open(recorder.folder);
    recorder.state = STATE_RECORDING;
    journal_note("pid", "%d", getpid());
    journal_note("parent_pid", "%d", getppid());
}

static bool run_locked(void (*step)(void *), void *context) {
    if (sigsetjmp(step_end, 0) != 0)
        return false;
    if (recorder.state == STATE_UNSTARTED)
        start();
    else if (recorder.state == STATE_FORKED)
        start_as_child();
    if (recorder.state == STATE_RECORDING) {
        recorder.steps++;
        step(context);
        journal_end_step();
    }
    return recorder.state == STATE_RECORDING;
}

bool recorder_run(void (*step)(void *), void *context) {
    int saved_errno = errno;
    bool recording = recorder_lock();
    if (recording) {
        recording = run_locked(step, context);
        recorder_unlock();
    }
    errno = saved_errno;
    return recording;
}

void recorder_finish(const char *ending) {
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
