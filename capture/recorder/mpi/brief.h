/* A shorter path for MPI_Send and MPI_Recv of a few bytes, where the general one would cost several
 * times what the message does. It observes the same things, and the trace gets the same rows. Whatever
 * is out of the ordinary when the call returns, it hands to the general path. */
#ifndef VERBATIM_MPI_BRIEF_H
#define VERBATIM_MPI_BRIEF_H

#include "../call.h"

/* Makes and records the call, or else returns false. It needs no lock. */
bool mpi_brief_call(enum operation_id operation, abi_function next, word *arguments, void *return_address,
                    void *frame, int *result);

#endif
