/* Memory whose bounds are known: what the library or a GPU runtime allocated, and what windows expose. */
#ifndef VERBATIM_ALLOCATION_H
#define VERBATIM_ALLOCATION_H

#include "recorder.h"

struct allocation {
    int64_t id;
    int64_t window; /* that exposes it, or 0 */
    uintptr_t start, end;
    enum memory memory;
    uint64_t serial; /* a GPU runtime's number for it */
    bool fresh;      /* the library allocated it, so a page that nobody has touched holds zeros */
    int64_t in_use;  /* if not 0, streams snapshot only so many bytes from its start, in whole chunks */
    struct window_state *state; /* what the target last saw of it, if a window exposes it */
};

/* In order of address. */
struct allocation_list {
    struct allocation **items;
    size_t count;
};

extern struct allocation_list allocations_rma;

void allocation_add(uintptr_t start, int64_t size, int64_t window, bool fresh);

/* Removes what a window exposes at `start`, or with no window, what was allocated there. */
void allocation_remove(uintptr_t start, int64_t window);
void allocation_remove_window(int64_t window);

/* A GPU runtime's allocation is defined when it is first found. */
const struct allocation *allocation_find(uintptr_t address);

/* Finds only what is defined already. */
const struct allocation *allocation_known(uintptr_t address);

/* The exposed memory with that id, if it is still there. */
struct allocation *allocation_rma_at(uintptr_t start, int64_t id);

/* Releases every GPU allocation that the program has freed. */
void allocation_drop_freed(void);

#endif
