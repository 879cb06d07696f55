/* An MPI_Finalize that fails. */
#include <mpi.h>

int PMPI_Finalize(void) { return MPI_ERR_OTHER; }

int MPI_Finalize(void) { return PMPI_Finalize(); }
