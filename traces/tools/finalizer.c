/* A library that ends MPI in its destructor, as one with a static C++ object does. */
#include <mpi.h>

__attribute__((destructor)) static void finalize(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
