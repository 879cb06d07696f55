/* A layer that makes a healthy MPI misbehave in the way that FAULTY names. README.md lists the faults.
 * It keeps its state without locks, so only one thread of a rank may call MPI while a fault is on. */
#ifndef FAULTY_H
#define FAULTY_H

#include "fault.h"

#include <mpi.h>

/* Open MPI 5 has the persistent collectives of MPI 4 but still calls itself MPI 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_PERSISTENT_COLLECTIVES 1
#endif

/* region.c */

struct region {
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
};

struct region region_of(const void *buffer, MPI_Count count, MPI_Datatype type);
size_t region_size(struct region region);
/* The lowest byte that the region covers, and the distance from there to its end, gaps included. */
char *region_start(struct region region);
size_t region_span(struct region region);
/* The same layout and contents in memory of our own. */
struct region region_clone(struct region region);
void region_free_clone(struct region clone);
MPI_Aint type_extent(MPI_Datatype type);
MPI_Aint type_offset(MPI_Datatype type);

/* damage.c */

bool damage_is_on(void);
void damage(struct region delivered);
void overrun(struct region region);

/* requests.c */

void damage_on_completion(MPI_Request request, struct region destination);

/* allocations.c */

/* The start of the MPI_Alloc_mem block that holds the address, or the address itself. */
void *allocation_base(const void *address);

/* updates.c */

/* A Put (op is MPI_OP_NULL) or an Accumulate. */
struct update {
    struct region origin;
    int target;
    MPI_Aint displacement;
    int target_count;
    MPI_Datatype target_type;
    MPI_Op op;
    MPI_Win window;
};

enum { MOST_HELD = 4096 };

int update_issue(struct update update);
/* Issues the updates that FAULTY_IN_FENCE has deferred, once every rank has entered the fence. */
void updates_enter_fence(void);

/* epochs.c */

/* Takes the update over if the fault is one that delays it. */
bool epoch_holds_back(struct update update);

#endif
