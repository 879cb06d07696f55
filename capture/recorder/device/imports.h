/* Finds the ways to start GPU work that no wrapper can see. Once a program has one, its work always counts as
 * pending. None of this needs the lock. */
#ifndef VERBATIM_DEVICE_IMPORTS_H
#define VERBATIM_DEVICE_IMPORTS_H

#include <link.h>

/* Call it for each module, before its constructors run. */
void imports_inspect(const struct dl_phdr_info *module);

/* Call it for a function that the program gets without a wrapper, whichever library has it. */
void imports_note(const char *name);

/* One of the GPU calls without a hook that the program links to, or NULL. */
const char *imports_unknown_call(void);

#endif
