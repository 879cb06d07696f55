/* Memory whose bounds are known: what the library allocated, and what windows expose. */
#ifndef VERBATIM_ALLOCATION_H
#define VERBATIM_ALLOCATION_H

#include "recorder.h"

struct allocation {
    int64_t id;
    int64_t window; /* that exposes it, or 0 */
    uintptr_t start, end;
    bool fresh;        /* the library allocated it, so a page that nobody has touched holds zeros */
    struct view *view; /* what the owner last saw of exposed memory */
};

/* In order of address. */
struct allocation_list {
    struct allocation **items;
    size_t count;
};

extern struct allocation_list allocations_exposed;

void allocation_add(uintptr_t start, int64_t size, int64_t window, bool fresh);

/* Removes what a window exposes at `start`, or with no window, what was allocated there. */
void allocation_remove(uintptr_t start, int64_t window);
void allocation_remove_window(int64_t window);

const struct allocation *allocation_find(uintptr_t address);

#endif
