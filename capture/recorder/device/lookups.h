/* Wraps the GPU calls that a program looks up at run time. CUDA's runtime, static or shared, gets
 * cuGetProcAddress from dlsym, and all other driver functions from cuGetProcAddress. hipGetProcAddress
 * uses dlsym. None of this needs the lock. */
#ifndef VERBATIM_DEVICE_LOOKUPS_H
#define VERBATIM_DEVICE_LOOKUPS_H

#include "hooks.h"

/* lookups_watch tells whether a function that dlsym is asked for may need a wrapper. lookups_wrap returns
 * what to give the program: a wrapper, or the function itself. */
bool lookups_watch(const char *name);
void *lookups_wrap(const char *name, void *function);

/* Calls cuGetProcAddress, and wraps what it finds. */
word lookups_get_proc_address(hook_function *next, const struct hook_arguments *arguments);

#endif
