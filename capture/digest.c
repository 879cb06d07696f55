/* Each block is summed with the NH hash under fixed pseudo-random keys, and the sum is mixed with
 * the block's index. Adding the mixed sums makes digests of ranges add up, in any order. */
#include "digest.h"

#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

static const uint64_t keys[DIGEST_BLOCK / 8]
    __attribute__((aligned(32))) = {DIGEST_KEYS64(0), DIGEST_KEYS64(64)};

uint64_t digest_mix(uint64_t value) { return DIGEST_MIX(value); }

/* The vector loops take this many bytes in each iteration. */
enum { LINE = 64 };

static inline uint64_t scalar_sum(const unsigned char *block, size_t from, size_t length) {
    uint64_t sum = 0, word;
    size_t words = length / 8;
    for (size_t i = from / 8; i < words; i++) {
        memcpy(&word, block + 8 * i, 8);
        sum += digest_term(word, keys[i]);
    }
    if (length % 8 == 0)
        return sum;
    word = 0;
    for (size_t i = length; i-- > 8 * words;)
        word = word << 8 | block[i];
    return sum + digest_term(word, keys[words]);
}

static uint64_t block_finish(uint64_t sum, uint64_t offset) {
    return digest_mix(sum + (offset / DIGEST_BLOCK + 1) * DIGEST_GOLDEN);
}

/* How many bytes ahead to prefetch. Hardware prefetching stops at the end of each page, and a prefetch
 * instruction cannot fault. What follows a lone block or two is unlikely to be read next. */
static size_t prefetch_distance(size_t blocks) { return blocks > 2 ? 2 * DIGEST_BLOCK : 0; }

#ifdef __x86_64__
__attribute__((target("avx2"))) static inline uint64_t vector_sum(const unsigned char *block, size_t lines) {
    __m256i products = _mm256_setzero_si256(), words = products;
#pragma GCC unroll 4
    for (size_t line = 0; line < lines; line++) {
#pragma GCC unroll 2
        for (size_t part = 0; part < 2; part++) {
            __m256i word = _mm256_loadu_si256((const __m256i *)block + 2 * line + part);
            __m256i keyed = _mm256_xor_si256(word, ((const __m256i *)keys)[2 * line + part]);
            products = _mm256_add_epi64(products, _mm256_mul_epu32(keyed, _mm256_srli_epi64(keyed, 32)));
            words = _mm256_add_epi64(words, _mm256_shuffle_epi32(word, 0xb1));
        }
    }
    __m256i sum = _mm256_add_epi64(products, words);
    __m128i half = _mm_add_epi64(_mm256_castsi256_si128(sum), _mm256_extracti128_si256(sum, 1));
    return _mm_cvtsi128_si64(half) + _mm_extract_epi64(half, 1);
}

/* The same as digest_whole_with. */
__attribute__((target("avx512f"))) static uint64_t
digest_with_avx512(const unsigned char *block, size_t count, uint64_t offset, uint64_t *of_each) {
    uint64_t digest = 0;
    size_t ahead = prefetch_distance(count);
    for (; count > 0; count--, block += DIGEST_BLOCK, offset += DIGEST_BLOCK) {
        __m512i products = _mm512_setzero_si512(), words = products;
#pragma GCC unroll 16
        for (size_t line = 0; line < DIGEST_BLOCK / LINE; line++) {
            __builtin_prefetch(block + LINE * line + ahead);
            __m512i word = _mm512_loadu_si512(block + LINE * line);
            __m512i keyed = _mm512_xor_si512(word, _mm512_loadu_si512(keys + LINE / 8 * line));
            products = _mm512_add_epi64(products, _mm512_mul_epu32(keyed, _mm512_srli_epi64(keyed, 32)));
            words = _mm512_add_epi64(words, _mm512_shuffle_epi32(word, 0xb1));
        }
        uint64_t of_block = block_finish(_mm512_reduce_add_epi64(_mm512_add_epi64(products, words)), offset);
        digest += of_block;
        if (of_each)
            *of_each++ = of_block;
    }
    return digest;
}
#endif

/* Sums whole lines with the instructions that every processor of the architecture has. */
#ifdef __aarch64__
static uint64_t baseline_sum(const unsigned char *block, size_t lines) {
    uint64x2_t products = vdupq_n_u64(0), words = products;
#pragma GCC unroll 8
    for (size_t i = 0; i < lines * LINE / 16; i++) {
        uint64x2_t word = vreinterpretq_u64_u8(vld1q_u8(block + 16 * i));
        uint64x2_t keyed = veorq_u64(word, vld1q_u64(keys + 2 * i));
        products = vmlal_u32(products, vmovn_u64(keyed), vshrn_n_u64(keyed, 32));
        words = vaddq_u64(words, vreinterpretq_u64_u32(vrev64q_u32(vreinterpretq_u32_u64(word))));
    }
    return vaddvq_u64(vaddq_u64(products, words));
}
#else
static inline uint64_t baseline_sum(const unsigned char *block, size_t lines) {
    return scalar_sum(block, 0, lines * LINE);
}
#endif

typedef uint64_t line_summer(const unsigned char *block, size_t lines);

/* The digest of less than a block. */
__attribute__((always_inline)) static inline uint64_t
digest_rest_with(line_summer *sum_lines, const unsigned char *block, size_t length, uint64_t offset) {
    uint64_t sum = sum_lines(block, length / LINE);
    return block_finish(length % LINE ? sum + scalar_sum(block, length & -LINE, length) : sum, offset);
}

/* Returns the digest of `count` whole blocks. It also stores each block's digest, unless `of_each` is
 * NULL. */
__attribute__((always_inline)) static inline uint64_t digest_whole_with(line_summer *sum_lines,
                                                                        const unsigned char *block,
                                                                        size_t count, uint64_t offset,
                                                                        uint64_t *of_each) {
    uint64_t digest = 0;
    size_t ahead = prefetch_distance(count);
    for (; count > 0; count--, block += DIGEST_BLOCK, offset += DIGEST_BLOCK) {
#pragma GCC unroll 16
        for (size_t at = 0; ahead && at < DIGEST_BLOCK; at += LINE)
            __builtin_prefetch(block + ahead + at);
        uint64_t of_block = block_finish(sum_lines(block, DIGEST_BLOCK / LINE), offset);
        digest += of_block;
        if (of_each)
            *of_each++ = of_block;
    }
    return digest;
}

#ifdef __x86_64__
__attribute__((target("avx2"), noinline)) static uint64_t
digest_rest_with_avx2(const unsigned char *block, size_t length, uint64_t offset) {
    return digest_rest_with(vector_sum, block, length, offset);
}

__attribute__((target("avx2"), noinline)) static uint64_t
digest_whole_with_avx2(const unsigned char *block, size_t count, uint64_t offset, uint64_t *of_each) {
    return digest_whole_with(vector_sum, block, count, offset, of_each);
}
#endif

static inline uint64_t digest_rest(const unsigned char *block, size_t length, uint64_t offset) {
#ifdef __x86_64__
    if (length >= LINE && HAS_AVX2)
        return digest_rest_with_avx2(block, length, offset);
#elif defined(__aarch64__)
    if (length >= LINE)
        return digest_rest_with(baseline_sum, block, length, offset);
#endif
    return length ? block_finish(scalar_sum(block, 0, length), offset) : 0;
}

static inline uint64_t digest_whole(const unsigned char *block, size_t count, uint64_t offset,
                                    uint64_t *of_each) {
#ifdef __x86_64__
    if (HAS_WIDE_VECTORS)
        return digest_with_avx512(block, count, offset, of_each);
    if (HAS_AVX2)
        return digest_whole_with_avx2(block, count, offset, of_each);
#endif
    return digest_whole_with(baseline_sum, block, count, offset, of_each);
}

__attribute__((noinline)) static uint64_t digest_long(const unsigned char *bytes, size_t length,
                                                      uint64_t offset, uint64_t *of_each) {
    size_t whole = length & -DIGEST_BLOCK;
    uint64_t of_rest = digest_rest(bytes + whole, length - whole, offset + whole);
    if (of_each && whole < length)
        of_each[whole / DIGEST_BLOCK] = of_rest;
    return digest_whole(bytes, whole / DIGEST_BLOCK, offset, of_each) + of_rest;
}

uint64_t digest_bytes(const void *bytes, size_t length, uint64_t offset) {
    return length < DIGEST_BLOCK ? digest_rest(bytes, length, offset)
                                 : digest_long(bytes, length, offset, NULL);
}

void digest_blocks(const void *bytes, size_t length, uint64_t offset, uint64_t *digests) {
    digest_long(bytes, length, offset, digests);
}

uint64_t digest_zeros(size_t length, uint64_t offset) {
    static const unsigned char zeros[DIGEST_BLOCK];
    static _Atomic uint64_t sum_of_zeros;
    uint64_t digest = 0, sum = sum_of_zeros;
    if (!sum)
        sum_of_zeros = sum = scalar_sum(zeros, 0, DIGEST_BLOCK);
    for (; length >= DIGEST_BLOCK; length -= DIGEST_BLOCK, offset += DIGEST_BLOCK)
        digest += block_finish(sum, offset);
    return digest + digest_bytes(zeros, length, offset);
}

uint64_t digest_fold(uint64_t digest, int64_t from, int64_t to) {
    return digest_mix(digest + digest_mix(((uint64_t)from << 32) + (uint64_t)to + DIGEST_GOLDEN));
}
