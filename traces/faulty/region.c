/* Where a buffer, a count and a datatype lie in memory. */
#include "faulty.h"

#include <stdlib.h>
#include <string.h>

MPI_Aint type_extent(MPI_Datatype type) {
    MPI_Aint lower_bound, extent;
    PMPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

MPI_Aint type_offset(MPI_Datatype type) {
    MPI_Aint offset, true_extent;
    PMPI_Type_get_true_extent(type, &offset, &true_extent);
    return offset;
}

struct region region_of(const void *buffer, MPI_Count count, MPI_Datatype type) {
    return (struct region){(void *)buffer, count, type};
}

size_t region_size(struct region region) {
    if (region.count == 0)
        return 0;
    MPI_Count size;
    PMPI_Type_size_x(region.type, &size);
    return region.count * size;
}

static MPI_Aint last_element_offset(struct region region) {
    return (region.count - 1) * type_extent(region.type);
}

char *region_start(struct region region) {
    MPI_Aint last = last_element_offset(region);
    return (char *)region.buffer + type_offset(region.type) + (last < 0 ? last : 0);
}

size_t region_span(struct region region) {
    if (region.count == 0)
        return 0;
    MPI_Aint offset, true_extent;
    PMPI_Type_get_true_extent(region.type, &offset, &true_extent);
    return true_extent + labs(last_element_offset(region));
}

struct region region_clone(struct region region) {
    char *start = region_start(region), *copy = fault_allocate(region_span(region));
    memcpy(copy, start, region_span(region));
    region.buffer = copy + ((char *)region.buffer - start);
    return region;
}

void region_free_clone(struct region clone) { free(region_start(clone)); }
