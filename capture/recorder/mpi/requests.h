/* Requests that a call names. They are claimed before the library runs, since it may free a handle
 * and give it to another thread before the call returns. */
#ifndef VERBATIM_MPI_REQUESTS_H
#define VERBATIM_MPI_REQUESTS_H

#include "mpi.h"

/* Fills call->claimed, with NULL for each request that is null or unknown, and lists some in the event. */
void mpi_claim_requests(struct call *call, int64_t most_listed);
void mpi_unclaim_requests(struct call *call);

/* Whether the status of a transfer tells us anything. */
bool mpi_needs_status(const struct transfer *transfer);

/* Ends a request, and the others that have its handle. The status may be 0. */
void mpi_complete_request(struct transfer *transfer, word status, int error);

/* Forgets a request that the library has freed. */
void mpi_drop_request(struct transfer *transfer);

#endif
