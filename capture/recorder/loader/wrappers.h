/* The recorder exports a wrapper for every function of every library that it knows, and a program's own
 * libraries have only some of them. A program that probes for one, with dlsym (dlsym.c) or a weak reference
 * (weak_references.c), must not find a wrapper that has nothing to call. None of this needs the lock. */
#ifndef VERBATIM_LOADER_WRAPPERS_H
#define VERBATIM_LOADER_WRAPPERS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* The address of our wrapper with that name, or 0. It calls nothing in the C library. */
uintptr_t wrapper_address(const char *name);

/* Whether a search for the name would find our wrapper and no other definition. Given an address, it searches
 * the modules after the one that holds it, as RTLD_NEXT does. */
bool wrapper_is_only_definition(const char *name, const void *after);

/* Sets a new module's weak references back to null where they were bound to a wrapper that has nothing to
 * call. */
void wrapper_unbind_weak_references(const struct dl_phdr_info *module);

/* Ends a program that calls a function which none of its libraries has, as the loader would without us.
 * An error code would let it go on as if its data had moved. */
_Noreturn void wrapper_lacks_target(const char *name);

#endif
