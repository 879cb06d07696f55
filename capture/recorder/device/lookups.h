/* Wraps the GPU calls that a program looks up while it runs. CUDA's runtime, static or shared, asks dlsym for
 * cuGetProcAddress and that for the rest; hipGetProcAddress asks dlsym. None of this needs the lock. */
#ifndef VERBATIM_DEVICE_LOOKUPS_H
#define VERBATIM_DEVICE_LOOKUPS_H

#include "hooks.h"

/* Whether a function that dlsym finds in a library may need a wrapper; and what to give the program for it.
 */
bool lookups_watch(const char *name);
void *lookups_wrap(const char *name, void *function);

/* Calls cuGetProcAddress, and wraps what it finds. */
word lookups_get_proc_address(hook_function *next, const struct hook_arguments *arguments);

#endif
