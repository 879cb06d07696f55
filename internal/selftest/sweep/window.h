/* A window on which origins access their partners, in epochs of each kind. */
#ifndef VERBATIM_SWEEP_WINDOW_H
#define VERBATIM_SWEEP_WINDOW_H

#include "sweep.h"

/* Its displacements count bytes. */
struct window {
    word handle;
    struct memory memory;
    char *base;
    int64_t size;
};

enum synchronisation { FENCE, LOCK, FLUSH, SYNCHRONISATIONS };

/* Every rank makes each of these calls. Library memory comes from MPI_Win_allocate. */
struct window window_open(struct memory memory, int64_t size);
void window_close(struct window *window);

/* A rank may write its own memory between these two. */
void window_begin_stores(const struct window *window, enum synchronisation how);
void window_begin_epoch(const struct window *window, enum synchronisation how);

void window_end_epoch(const struct window *window, enum synchronisation how);

#endif
