#include "pes.h"

#include <stdlib.h>

SCENARIO(ends_all) {
    shmem_int_p(out, 1, right);
    shmem_barrier_all();
    if (rank == 0)
        shmem_global_exit(atoi(getenv("STATUS")));
    shmem_barrier_all();
}
