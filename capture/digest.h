/* The digest of schema/digest.go. Any thread may call these. */
#ifndef VERBATIM_DIGEST_H
#define VERBATIM_DIGEST_H

#include <stddef.h>
#include <stdint.h>

#define DIGEST_BLOCK 1024

uint64_t digest_mix(uint64_t value);

/* The digest of bytes that start at `offset`, a multiple of DIGEST_BLOCK, in their payload. */
uint64_t digest_bytes(const void *bytes, size_t length, uint64_t offset);

/* The digest of zeros, without reading them. */
uint64_t digest_zeros(size_t length, uint64_t offset);

uint64_t digest_fold(uint64_t digest, int64_t from, int64_t to);

#endif
