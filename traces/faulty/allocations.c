/* Remembers MPI_Alloc_mem blocks, as a network's registration cache remembers device allocations. */
#include "faulty.h"

#include <stdint.h>
#include <stdlib.h>

static struct allocation {
    void *base;
    size_t size;
    struct allocation *next;
} * allocations;

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *base_out) {
    int error = PMPI_Alloc_mem(size, info, base_out);
    if (error != MPI_SUCCESS)
        return error;
    struct allocation *added = fault_allocate(sizeof *added);
    *added = (struct allocation){*(void **)base_out, size, allocations};
    allocations = added;
    return MPI_SUCCESS;
}

int MPI_Free_mem(void *base) {
    for (struct allocation **link = &allocations; *link; link = &(*link)->next) {
        struct allocation *freed = *link;
        if (freed->base == base) {
            *link = freed->next;
            free(freed);
            break;
        }
    }
    return PMPI_Free_mem(base);
}

void *allocation_base(const void *address) {
    for (struct allocation *known = allocations; known; known = known->next)
        if ((uintptr_t)address - (uintptr_t)known->base < known->size)
            return known->base;
    return (void *)address;
}
