/* Which fault is on. */
#include "fault.h"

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
    long rank = fault_parameter("PMI_RANK", fault_parameter("PMIX_RANK", 0));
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

void *fault_copy(const void *bytes, size_t size) { return memcpy(fault_allocate(size), bytes, size); }

void fault_flip_bit(void *bytes, size_t size) {
    ((char *)bytes)[fault_parameter("FAULTY_BYTE", 0) % size] ^= FLIPPED_BIT;
}
