/* What the MPI programs share. */
#ifndef SCENARIO_H
#define SCENARIO_H

#include "driver.h"

#include <mpi.h>

/* Open MPI 5 has most of MPI 4, though not the large-count calls, but still calls itself MPI 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_MPI_4 1
#endif

#define WORLD MPI_COMM_WORLD

/* A program that needs threads raises this in a constructor. */
extern int thread_level;

/* A committed type of `count` ints, `stride` ints apart. */
MPI_Datatype strided_ints(int count, int stride);

#endif
