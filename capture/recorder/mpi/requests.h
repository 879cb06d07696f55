/* The requests that a wait, test, start or free names. The call looks up ("claims") their
 * transfers before the library runs, since the library may free a handle and give it to another thread
 * before the call returns. */
#ifndef VERBATIM_MPI_REQUESTS_H
#define VERBATIM_MPI_REQUESTS_H

#include "mpi.h"

/* Fills call->claimed, with NULL for each request that is null, unknown or claimed already. It lists the
 * first `most_listed` in the event. */
void mpi_claim_requests(struct call *call, int64_t most_listed);
void mpi_unclaim_requests(struct call *call);

/* Whether the transfer's status holds anything that must be recorded. */
bool mpi_needs_status(const struct transfer *transfer);

/* Completes a request, and all others that share its handle. The status may be 0. */
void mpi_complete_request(struct transfer *transfer, word status, int error);

/* Forgets a request that the library has freed. */
void mpi_drop_request(struct transfer *transfer);

#endif
