/* Finds the libraries to call. No path here comes from a trace. */
#ifndef VERBATIM_LIBRARY_H
#define VERBATIM_LIBRARY_H

#include "abi/abi.h"

/* Loads a library that the user named. It is then preferred to any that would be searched for. */
void library_open(const char *path);

/* Makes sure that `symbol` is defined, by loading the first of the names that can be found: beside
 * the launcher that started this process, or else where the loader looks. The list ends with NULL. */
bool library_load(const char *symbol, const char *const names[]);

/* Loads the launcher's MPI and detects its ABI. A launcher that serves any MPI, such as srun, gets
 * the family that is preferred. */
void library_load_mpi(bool prefer_open_mpi);

/* The first definition, which is the recorder's if it has one; or NULL if no library has the function. */
void *library_function(const char *name);

/* Calls a function by name, and returns the whole word that it returned. */
word library_call(void **cached, const char *name, const word arguments[ABI_MAX_PARAMS]);

#endif
