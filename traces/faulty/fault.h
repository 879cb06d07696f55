/* What the faulty layers for MPI, UCP and OpenSHMEM share. */
#ifndef FAULT_H
#define FAULT_H

#include <stdbool.h>
#include <stddef.h>

enum { FLIPPED_BIT = 0x10, WORD = 8 };

bool fault_is(const char *name);
long fault_parameter(const char *variable, long otherwise);
void *fault_allocate(size_t bytes);
void *fault_copy(const void *bytes, size_t size);
/* Changes one bit in the byte that FAULTY_BYTE names. */
void fault_flip_bit(void *bytes, size_t size);

#endif
