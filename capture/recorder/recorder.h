/* The recorder's life in a process. All of its state is guarded by one lock, which is never held
 * while the real library runs. Unless a header says otherwise, its functions need that lock. */
#ifndef VERBATIM_RECORDER_H
#define VERBATIM_RECORDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "table.h"

#define EXPORT __attribute__((visibility("default")))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum level { LEVEL_NONE, LEVEL_DIGEST, LEVEL_AUTO, LEVEL_FULL };

struct recorder {
    const char *folder;
    enum level level;
    int64_t budget;
    int64_t now;       /* when the clock was last read */
    uint64_t boundary; /* counts entries and exits */
    bool at_exit;      /* the last boundary was an exit */
    /* The library may write the program's memory in ways that no pending transfer shows. */
    bool hidden_writers;
};

extern struct recorder recorder;

/* Whether calls should be recorded. It needs no lock. */
bool recorder_wanted(void);

/* Whether VERBATIM_LAYERS, which lists all layers by default, has the layer; and whether the user
 * listed it. They need no lock, and work before the recorder has started. */
bool recorder_wants_layer(enum layer layer);
bool recorder_layer_was_named(enum layer layer);

/* Runs a step under the lock, starting the recorder first if need be. A step that fails ends
 * there. Returns whether recording goes on. */
bool recorder_run(void (*step)(void *), void *context);

/* Stops recording for good, tells the user why, and leaves the current step. */
__attribute__((noreturn, format(printf, 1, 2))) void recorder_fail(const char *format, ...);

/* Ends the journal, and has it converted unless a parent will see to that. */
void recorder_finish(const char *ending);

__attribute__((format(printf, 1, 2))) void recorder_say(const char *format, ...);

int64_t recorder_clock(void);

/* These return zeroed or resized memory, or fail the recorder. */
void *recorder_allocate(size_t count, size_t size);
void *recorder_resize(void *items, size_t count, size_t size);

/* Whether the program has started a thread of its own. It needs no lock. */
bool recorder_program_has_threads(void);

/* The frame of the library call that this thread is in, or NULL. */
extern __thread __attribute__((tls_model("initial-exec"))) struct call *recorder_outer_call;

#endif
