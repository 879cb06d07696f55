/* The hash of payloads, which docs/trace-format.md defines and schema/digest.go computes too. Any thread
 * may call these functions. */
#ifndef VERBATIM_DIGEST_H
#define VERBATIM_DIGEST_H

#include <stddef.h>
#include <stdint.h>

#define DIGEST_BLOCK 1024

#define DIGEST_GOLDEN 0x9e3779b97f4a7c15u
#define DIGEST_SHIFTED(x, bits) ((x) ^ (x) >> (bits))
#define DIGEST_MIX(x)                                                                                        \
    DIGEST_SHIFTED(DIGEST_SHIFTED(DIGEST_SHIFTED(x, 30) * 0xbf58476d1ce4e5b9u, 27) * 0x94d049bb133111ebu, 31)
#define DIGEST_KEY(i) DIGEST_MIX((uint64_t)((i) + 1) * DIGEST_GOLDEN)
#define DIGEST_KEYS4(i) DIGEST_KEY(i), DIGEST_KEY(i + 1), DIGEST_KEY(i + 2), DIGEST_KEY(i + 3)
#define DIGEST_KEYS16(i) DIGEST_KEYS4(i), DIGEST_KEYS4(i + 4), DIGEST_KEYS4(i + 8), DIGEST_KEYS4(i + 12)
#define DIGEST_KEYS64(i) DIGEST_KEYS16(i), DIGEST_KEYS16(i + 16), DIGEST_KEYS16(i + 32), DIGEST_KEYS16(i + 48)

#ifdef __x86_64__
#define HAS_AVX2 __builtin_cpu_supports("avx2")
/* Processors older than those with VBMI2 lower their clock for AVX-512, which would slow the program too. */
#define HAS_WIDE_VECTORS __builtin_cpu_supports("avx512vbmi2")
#endif

uint64_t digest_mix(uint64_t value);

static inline uint64_t digest_term(uint64_t word, uint64_t key) {
    uint64_t keyed = word ^ key;
    return (keyed & 0xffffffff) * (keyed >> 32) + (word << 32 | word >> 32);
}

/* The digest of a payload of one word. */
static inline uint64_t digest_word(uint64_t word) {
    uint64_t sum = digest_term(word, DIGEST_KEY(0)) + DIGEST_GOLDEN;
    return DIGEST_MIX(sum);
}

/* The digest of bytes that start at `offset`, a multiple of DIGEST_BLOCK, in their payload. */
uint64_t digest_bytes(const void *bytes, size_t length, uint64_t offset);

/* Like digest_bytes, but stores the digest of each block. Their sum is the digest of all the bytes. */
void digest_blocks(const void *bytes, size_t length, uint64_t offset, uint64_t *digests);

/* The digest of `length` zero bytes, computed without reading them. */
uint64_t digest_zeros(size_t length, uint64_t offset);

/* Mixes a segment's digest with its sender and receiver, so that a sum over segments depends on where each
 * went. */
uint64_t digest_fold(uint64_t digest, int64_t from, int64_t to);

#endif
