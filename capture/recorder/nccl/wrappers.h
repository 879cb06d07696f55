/* A program that opens NCCL with dlopen, as JAX does, gets its functions from dlsym and so bypasses our
 * exported wrappers. Our dlsym gives it a second set of wrappers. Neither function here needs the lock. */
#ifndef VERBATIM_NCCL_WRAPPERS_H
#define VERBATIM_NCCL_WRAPPERS_H

#include <stdbool.h>

bool nccl_watches_lookup(const char *name);

/* What to give the program for a function that dlsym has found. */
void *nccl_wrap_lookup(const char *name, void *function);

#endif
