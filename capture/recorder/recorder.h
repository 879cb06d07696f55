/* The recorder's life in a process. All of its state is guarded by one lock, which is never held
 * while the real library runs. Unless a header says otherwise, its functions need that lock. */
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

/* A call's steps are each compiled as one piece of code, with all that they call but what is kept apart, as
 * being long or rare. */
#define FLATTEN __attribute__((flatten))
#define APART __attribute__((noinline))
#define RARE __attribute__((noinline, cold))

/* For a size that is a constant. The compiler would use an instruction that is slow to start, and does
 * so for a size of more lines than are unrolled. */
static inline void clear_memory(void *start, size_t size) {
#pragma GCC unroll 20
    for (size_t at = 0; at < size; at += 64)
        __builtin_memset((char *)start + at, 0, MIN(size - at, 64));
}

enum level { LEVEL_NONE, LEVEL_DIGEST, LEVEL_AUTO, LEVEL_FULL };

enum state { STATE_UNSTARTED, STATE_FORKED, STATE_RECORDING, STATE_OFF };

struct interval {
    int64_t least, most;
};

struct recorder {
    _Atomic enum state state;
    atomic_bool program_has_threads;
    const char *folder;
    enum level level;
    int64_t budget;
    int job_size;          /* in ranks; 0 until a library has said */
    int64_t max_size;      /* of the journal; 0 if there is no cap */
    struct interval sizes; /* of the buffers to read */
    int64_t now;           /* when the clock was last read */
    uint64_t steps;        /* counts the calls of recorder_run */
    uint64_t boundary;     /* counts entries and exits */
    bool at_exit;          /* the last boundary was an exit */
    /* The library may write the program's memory in ways that no pending transfer shows. */
    bool hidden_writers;
    /* Until it has, the child of a fork is recorded too. */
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

/* Whether VERBATIM_LAYERS, which lists all layers by default, has the layer; and whether the user
 * listed it. They need no lock, and work before the recorder has started. */
bool recorder_wants_layer(enum layer layer);
bool recorder_layer_was_named(enum layer layer);

/* Runs a step under the lock, starting the recorder first if need be. A step that fails ends
 * there. Returns whether recording goes on. */
bool recorder_run(void (*step)(void *), void *context);

/* The lock, for a step that cannot fail. It is not granted once recording has stopped. */
extern __thread __attribute__((tls_model("initial-exec"))) bool recorder_lock_is_mine;
bool recorder_lock(void);
void recorder_unlock(void);

/* Stops recording for good, tells the user why, and leaves the current step. */
__attribute__((noreturn, format(printf, 1, 2))) void recorder_fail(const char *format, ...);

/* Ends the journal, and has it converted unless a parent will see to that. */
void recorder_finish(const char *ending);

__attribute__((format(printf, 1, 2))) void recorder_say(const char *format, ...);

static inline int64_t recorder_clock(void) {
    int64_t time = clock_read();
    return recorder.now = MAX(time, recorder.now);
}

/* These return zeroed or resized memory, or fail the recorder. */
void *recorder_allocate(size_t count, size_t size);
void *recorder_resize(void *items, size_t count, size_t size);

/* Moves an open file to a number that the program is unlikely to count on, such as those of its standard
 * streams. Returns that number, or -1. */
int recorder_renumber_descriptor(int descriptor);

/* The frame of the library call that this thread is in, or NULL. */
extern __thread __attribute__((tls_model("initial-exec"))) struct call *recorder_outer_call;

#endif
