/* The registered memory that forms a dynamic window of UCP or libfabric. Registrations may overlap, but an
 * allocation is removed by its start. So those with the same start stay exposed until the last has ended. */
#ifndef VERBATIM_EXPOSURE_H
#define VERBATIM_EXPOSURE_H

#include "map.h"

struct exposures {
    int64_t window; /* 0 until the first registration */
    struct map by_start;
};

/* `fresh` is as in struct allocation. */
void exposure_add(struct exposures *all, uintptr_t start, size_t size, bool fresh);
void exposure_remove(struct exposures *all, uintptr_t start);

#endif
