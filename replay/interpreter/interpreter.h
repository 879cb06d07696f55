/* What the parts of the interpreter share. The plan is written by
 * replay/internal/plan, from operations that were validated, and is trusted. */
#ifndef VERBATIM_INTERPRETER_H
#define VERBATIM_INTERPRETER_H

#include <stdio.h>

#include "abi/abi.h"
#include "fail.h"

extern const char *plan_folder;
extern int own_rank; /* -1 until it is known */

/* The path of a file of the plan. It lasts until the next call. */
const char *plan_path(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Runs the steps of a rank, or with -1 those that come before any rank's. */
void steps_run(int rank);

struct name {
    char kind, *first, *other;
    bool resolved, large_count;
    word value;
};

void names_read(void);
const struct name *name_resolved(int64_t number);

/* Fails unless the libraries have every function and constant of the plan. */
void names_resolve(void);

/* A function of the interpreter's own. A list of them ends with one that has no name. */
struct helper {
    const char *name;
    void *function;
};

#define HELPER(function)                                                                                     \
    { #function, function }

extern const struct helper shmem_helpers[], ucp_helpers[], atomics_helpers[], file_helpers[], nccl_helpers[];

void *helper_named(const char *name);

/* The planner numbers its own notes from 2. */
enum { NOTE_START, NOTE_DONE };

void notes_share(int64_t key, const void *bytes, size_t length);

/* Waits for a note. It lasts until the next is read. */
const void *notes_learn(int rank, int64_t key);

/* Gives every UCP worker a turn, and returns whether any had something to do. */
bool ucp_progress(void);

/* Open MPI's tests on a word make no progress, although the write that they await may need it. */
void shmem_serve_peers(void);

/* The mangled name of a rocSHMEM function. Any other name is returned as it is. */
const char *shmem_symbol(const char *name);

bool mpi_constant(const char *name, word *value);
void mpi_require_type(word type, int64_t size, int64_t extent);
void mpi_require_comm(word comm, int rank, int size, const int *members, int remote_size,
                      const int *remote_members);

/* Tells whoever watches the plan's folder that this rank has reached an event. */
void progress_start(void);
void progress_note(int64_t seq);
void progress_finish(void);

#endif
