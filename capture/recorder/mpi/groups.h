/* Finds the members of a group in the world. It needs the recorder's lock. */
#ifndef VERBATIM_MPI_GROUPS_H
#define VERBATIM_MPI_GROUPS_H

#include "../../abi/abi.h"
#include "../recorder.h"

/* Like MPI_Group_translate_ranks, for the group's first `count` members. One that is not in the world gets a
 * negative rank. */
void mpi_find_in_world(word group, int count, word world, int *world_ranks);

#endif
