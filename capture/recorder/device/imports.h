/* Detects that a program can start GPU work by calls that no wrapper sees. From then on, its GPU work
 * always counts as pending. None of this needs the lock. */
#ifndef VERBATIM_DEVICE_IMPORTS_H
#define VERBATIM_DEVICE_IMPORTS_H

#include <link.h>

/* Checks the symbols that a module imports. Call it for each module, before the module's constructors run. */
void imports_inspect(const struct dl_phdr_info *module);

/* Checks one function that the program gets without a wrapper, whichever library defines it. */
void imports_note(const char *name);

/* The name of a GPU call that the program links to and that has no hook, or NULL. */
const char *imports_unknown_call(void);

#endif
