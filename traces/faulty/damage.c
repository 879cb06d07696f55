/* Faults that change bytes which were delivered correctly. */
#include "faulty.h"

#include <stdlib.h>
#include <string.h>

bool damage_is_on(void) { return fault_is("flip-bit") || fault_is("swap-words") || fault_is("garble"); }

static void swap_words(char *one, char *other) {
    char held[WORD];
    memcpy(held, one, WORD);
    memmove(one, other, WORD);
    memcpy(other, held, WORD);
}

static void damage_bytes(char *bytes, size_t size) {
    size_t at = fault_parameter("FAULTY_BYTE", 0) % size;
    size_t other = fault_parameter("FAULTY_OTHER_BYTE", at + WORD);
    if (fault_is("flip-bit"))
        fault_flip_bit(bytes, size);
    if (fault_is("swap-words") && at + WORD <= size && other + WORD <= size)
        swap_words(bytes + at, bytes + other);
    if (fault_is("garble"))
        for (size_t i = 0; i < size; i += sizeof(int))
            bytes[i] ^= FLIPPED_BIT;
}

void damage(struct region delivered) {
    size_t size = damage_is_on() ? region_size(delivered) : 0;
    if (size < (size_t)fault_parameter("FAULTY_LEAST_BYTES", 1))
        return;
    if (size == region_span(delivered)) {
        damage_bytes(region_start(delivered), size);
        return;
    }
    /* Going through the packed form keeps the damage out of the datatype's gaps. */
    char *packed = fault_allocate(size);
    int packed_to = 0, unpacked_to = 0;
    PMPI_Pack(delivered.buffer, delivered.count, delivered.type, packed, size, &packed_to, MPI_COMM_SELF);
    damage_bytes(packed, size);
    PMPI_Unpack(packed, size, &unpacked_to, delivered.buffer, delivered.count, delivered.type, MPI_COMM_SELF);
    free(packed);
}

void overrun(struct region region) {
    if (!fault_is("overrun") || region_span(region) < WORD)
        return;
    char *end = region_start(region) + region_span(region);
    memcpy(end, end - WORD, WORD);
}
