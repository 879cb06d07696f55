/* Memory whose bounds are known: what the library or a GPU runtime allocated, and what windows expose. */
#ifndef VERBATIM_ALLOCATION_H
#define VERBATIM_ALLOCATION_H

#include "recorder.h"

struct allocation {
    int64_t id;
    int64_t window; /* that exposes it, or 0 */
    uintptr_t start, end;
    enum memory memory;
    uint64_t serial;            /* the GPU runtime's id for it */
    bool fresh;                 /* the library allocated it, so a page that nobody has touched holds zeros */
    int64_t in_use;             /* if not 0, stream snapshots cover only so many bytes, in whole chunks */
    struct window_state *state; /* what the target last saw of it, if a window exposes it */
};

/* A list of allocations, sorted by address. */
struct allocation_list {
    struct allocation **items;
    size_t count;
};

/* The memory that windows expose. Each item is also called a region. */
extern struct allocation_list allocations_rma;

void allocation_add(uintptr_t start, int64_t size, int64_t window, bool fresh);

/* Removes what a window exposes at `start`, or with no window, what was allocated there. */
void allocation_remove(uintptr_t start, int64_t window);
void allocation_remove_window(int64_t window);

/* Returns the allocation that contains an address, or NULL. A GPU allocation is defined when it is first
 * found. */
const struct allocation *allocation_find(uintptr_t address);

/* Like allocation_find, but it does not ask the GPU runtime. */
const struct allocation *allocation_known(uintptr_t address);

/* The exposed memory with that id, if it is still there. */
struct allocation *allocation_rma_at(uintptr_t start, int64_t id);

/* Releases every GPU allocation that the program has freed. */
void allocation_drop_freed(void);

#endif
