/* The atomics of host threads on memory that a GPU shares. */
#ifndef VERBATIM_KERNELS_HOST_H
#define VERBATIM_KERNELS_HOST_H

#include "../../atomics/log.h"

/* Makes the atomic, whether or not it can be recorded, and returns the word's earlier value. It needs no
 * lock. */
uint64_t kernels_perform_on_host(struct verbatim_atomic *atomic, const char *file);

#endif
