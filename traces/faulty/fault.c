/* Which fault is on. */
#include "faulty.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

long fault_parameter(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 0) : otherwise;
}

bool fault_is(const char *name) {
    const char *chosen = getenv("FAULTY");
    if (!chosen || strcmp(chosen, name) != 0)
        return false;
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return fault_parameter("FAULTY_RANK", rank) == rank;
}

void *fault_allocate(size_t bytes) {
    void *memory = calloc(1, bytes + 1);
    if (!memory) {
        perror("faulty layer");
        abort();
    }
    return memory;
}
