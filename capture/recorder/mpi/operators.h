/* Records the library's calls of user-defined reduction operators. The functions here do nothing for a
 * transfer that has no such operator. */
#ifndef VERBATIM_MPI_OPERATORS_H
#define VERBATIM_MPI_OPERATORS_H

#include "mpi.h"

/* Call this for a reduction with a user-defined operator, once its transfer has an id. */
void operator_watch_create(const struct call *call);
void operator_watch_forget(const struct transfer *transfer);

/* Call these as the reduction starts and ends, which a persistent one does many times. The second writes
 * the operator's calls to the journal. */
void operator_watch_start(const struct transfer *transfer);
void operator_watch_end(const struct transfer *transfer, bool succeeded);

#endif
