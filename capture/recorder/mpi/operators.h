/* Watches the library call the program's own operators. Each function does nothing for any other transfer. */
#ifndef VERBATIM_MPI_OPERATORS_H
#define VERBATIM_MPI_OPERATORS_H

#include "mpi.h"

/* For a reduction that has been named, and has an operator of the program's. */
void operator_watch_create(const struct call *call);
void operator_watch_forget(const struct transfer *transfer);

/* These go around each run. The end writes all that was seen. */
void operator_watch_start(const struct transfer *transfer);
void operator_watch_end(const struct transfer *transfer, bool succeeded);

#endif
