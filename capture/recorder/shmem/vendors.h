/* rocSHMEM and NVSHMEM, as far as they differ from OpenSHMEM. */
#ifndef VERBATIM_SHMEM_VENDORS_H
#define VERBATIM_SHMEM_VENDORS_H

#include "shmem.h"

struct dialect nvshmem_dialect(void);

/* `find` gives the address of one of the library's symbols, or NULL. */
struct dialect rocshmem_dialect(void *(*find)(const char *symbol));

/* The address of a symbol, as a program that was linked with --wrap has reported it, or else in a shared
 * rocSHMEM. It needs no lock. */
void *rocshmem_find(const char *symbol);

/* What an operation's wrapper forwards to, or NULL if it is not rocSHMEM's. It needs no lock. */
void *rocshmem_next(enum operation_id operation);

#endif
