/* The recorder's global state, its lock, and its start and end in a process.
 *
 * One lock guards all of the recorder's state. It is never held while the real library runs. Unless a
 * header says otherwise, the recorder's functions need that lock. A step is a function that recorder_run
 * runs under the lock, such as recording the entry or the exit of one call. */
#ifndef VERBATIM_RECORDER_H
#define VERBATIM_RECORDER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "clock.h"
#include "table.h"

#define EXPORT __attribute__((visibility("default")))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* For speed, FLATTEN inlines all that a function calls, except functions that are marked NOINLINE (long) or
 * COLD (seldom run). */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((noinline, cold))

/* Zeroes memory whose size is a constant. For a plain memset, the compiler would use a string instruction
 * that is slow to start. It still does if the size exceeds the 20 cache lines that are unrolled here. */
static inline void clear_memory(void *start, size_t size) {
#pragma GCC unroll 20
    for (size_t at = 0; at < size; at += 64)
        __builtin_memset((char *)start + at, 0, MIN(size - at, 64));
}

/* The data levels of VERBATIM_DATA; see docs/recording.md. */
enum level { LEVEL_NONE, LEVEL_DIGEST, LEVEL_AUTO, LEVEL_FULL };

/* STATE_FORKED is a child of fork that will open a journal of its own at its first recorded call. */
enum state { STATE_UNSTARTED, STATE_FORKED, STATE_RECORDING, STATE_OFF };

struct interval {
    int64_t least, most;
};

struct recorder {
    _Atomic enum state state;
    atomic_bool program_has_threads;
    const char *folder;
    enum level level;
    int64_t budget;        /* VERBATIM_BUDGET, in bytes */
    int job_size;          /* in ranks; 0 until a library has reported it */
    int64_t max_size;      /* of the journal; 0 if there is no cap */
    struct interval sizes; /* of the buffers to read */
    int64_t now;           /* when the clock was last read */
    uint64_t steps;        /* counts the calls of recorder_run */
    /* A logical clock that ticks at the entry and the exit of each call, where control passes between the
     * program and the library. If memory differs between the ticks n and n + 1, and n + 1 is an exit, then
     * it changed inside the library. */
    uint64_t logical_time;
    bool at_exit; /* the last tick was an exit */
    /* Set if the library or another process may write the program's memory in ways that no pending
     * transfer shows. */
    bool hidden_writers;
    /* Until this is set, the child of a fork is recorded too. */
    bool has_communicated;
};

extern struct recorder recorder;

/* Whether calls should be recorded. It needs no lock. */
static inline bool recorder_wanted(void) {
    return atomic_load_explicit(&recorder.state, memory_order_relaxed) != STATE_OFF;
}

/* Whether the user wants buffers of that many bytes read. */
static inline bool recorder_wants_size(int64_t size) {
    return size >= recorder.sizes.least && size <= recorder.sizes.most;
}

/* The first says whether VERBATIM_LAYERS enables the layer, as it does by default. The second says whether
 * the user listed the layer explicitly. They need no lock, and work before the recorder has started. */
bool recorder_wants_layer(enum layer layer);
bool recorder_layer_was_named(enum layer layer);

/* Takes the lock, starts the recorder if necessary, and runs a step. recorder_fail abandons the step.
 * Returns whether the recorder is still recording. */
bool recorder_run(void (*step)(void *), void *context);

/* The bare lock, for code that cannot call recorder_fail. Once recording has stopped, recorder_lock
 * returns false rather than wait. */
extern __thread __attribute__((tls_model("initial-exec"))) bool recorder_lock_is_mine;
bool recorder_lock(void);
void recorder_unlock(void);

/* Stops recording permanently, tells the user why, and jumps out of the current step. */
__attribute__((noreturn, format(printf, 1, 2))) void recorder_fail(const char *format, ...);

/* Closes the journal, and converts it to Parquet unless a parent "verbatim record" will. */
void recorder_finish(const char *ending);

/* Prints a line on standard error. */
__attribute__((format(printf, 1, 2))) void recorder_say(const char *format, ...);

/* Reads the clock into recorder.now, which never goes back. */
static inline int64_t recorder_clock(void) {
    int64_t time = clock_read();
    return recorder.now = MAX(time, recorder.now);
}

/* Like calloc and reallocarray, but they call recorder_fail if there is no memory. */
void *recorder_allocate(size_t count, size_t size);
void *recorder_resize(void *items, size_t count, size_t size);

/* Moves a file descriptor to a high number, since programs rely on getting the lowest ones, above all
 * those of standard streams that they have just closed. Returns the new number, or -1. */
int recorder_renumber_descriptor(int descriptor);

/* The innermost intercepted call that this thread is in, or NULL. */
extern __thread __attribute__((tls_model("initial-exec"))) struct call *recorder_outer_call;

#endif
