/* What the files of sketches share: weights, vector types, and a floating-point state of their own. */
#ifndef VERBATIM_SKETCH_VECTORS_H
#define VERBATIM_SKETCH_VECTORS_H

#include <string.h>

#include "sketch.h"

#ifndef __clang__
#pragma GCC optimize("O3")
#endif

#define INLINED __attribute__((always_inline)) static inline

/* Defines name_vectorized, which runs the INLINED function `name` with the widest vectors that the
 * processor has. It is never inlined, so that the compiler cannot move its arithmetic across a change of
 * the floating-point state. */
#ifdef __x86_64__
#define DEFINE_VECTORIZED(name, parameters, arguments)                                                       \
    __attribute__((target("avx2"))) static void name##_with_avx2 parameters { name arguments; }              \
    __attribute__((                                                                                          \
        target("avx512f,avx512dq,avx512bw,avx512vl"))) static void name##_with_avx512 parameters {           \
        name arguments;                                                                                      \
    }                                                                                                        \
    __attribute__((noinline)) static void name##_vectorized parameters {                                     \
        if (HAS_WIDE_VECTORS)                                                                                \
            name##_with_avx512 arguments;                                                                    \
        else if (HAS_AVX2)                                                                                   \
            name##_with_avx2 arguments;                                                                      \
        else                                                                                                 \
            name arguments;                                                                                  \
    }
#else
#define DEFINE_VECTORIZED(name, parameters, arguments)                                                       \
    __attribute__((noinline)) static void name##_vectorized parameters { name arguments; }
#endif

typedef uint64_t unaligned64 __attribute__((aligned(1), may_alias));
typedef uint32_t unaligned32 __attribute__((aligned(1), may_alias));
typedef float unaligned_float __attribute__((aligned(1), may_alias));
typedef double unaligned_double __attribute__((aligned(1), may_alias));
typedef uint64_t words4 __attribute__((vector_size(32), aligned(1), may_alias));
typedef double doubles4 __attribute__((vector_size(32), aligned(1), may_alias));

enum { SKETCH_KEYS = 256 };

/* The digest's keys, extended to SKETCH_KEYS. The table is there twice, so that a batch may start at any
 * key. */
extern const uint64_t sketch_keys[2 * SKETCH_KEYS];

#define SIGN_BIT 0x8000000000000000u
#define MANTISSA_BITS 0x000fffffffffffffu

/* A key's sign and mantissa, as a double of a magnitude from 0.5 up to 1. */
#define WEIGHT_BITS(key) (((key) & (SIGN_BIT | MANTISSA_BITS)) | 0x3fe0000000000000u)

union double_bits {
    double value;
    uint64_t bits;
};

INLINED double double_of(uint64_t bits) { return (union double_bits){.bits = bits}.value; }
INLINED uint64_t bits_of(double value) { return (union double_bits){.value = value}.bits; }

/* Returns the numbers as doubles. Floats are converted into `room`. */
INLINED const unaligned_double *as_doubles(const void *numbers, int64_t count, int size, double *room) {
    if (size == sizeof(double))
        return numbers;
    for (int64_t i = 0; i < count; i++)
        room[i] = ((const unaligned_float *)numbers)[i];
    return room;
}

INLINED void add_weighted(struct float_sum *total, const unaligned_double *numbers, int64_t count,
                          const uint64_t *keys) {
    /* Four independent accumulators keep each addition from waiting for the previous one. */
    doubles4 sums[4] = {{0}}, magnitudes[4] = {{0}};
    int64_t whole = count & -16;
    for (int64_t done = 0; done < whole; done += 16)
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            doubles4 weights = (doubles4)WEIGHT_BITS(((const words4 *)(keys + done))[i]);
            doubles4 term = ((const doubles4 *)(numbers + done))[i] * weights;
            sums[i] += term;
            magnitudes[i] += (doubles4)((words4)term & ~SIGN_BIT);
        }
    doubles4 sum = (sums[0] + sums[1]) + (sums[2] + sums[3]),
             magnitude = (magnitudes[0] + magnitudes[1]) + (magnitudes[2] + magnitudes[3]);
    struct float_sum added = {(sum[0] + sum[1]) + (sum[2] + sum[3]),
                              (magnitude[0] + magnitude[1]) + (magnitude[2] + magnitude[3])};
    for (int64_t done = whole; done < count; done++) {
        double term = numbers[done] * double_of(WEIGHT_BITS(keys[done]));
        added = (struct float_sum){added.sum + term, added.magnitude + __builtin_fabs(term)};
    }
    *total = (struct float_sum){total->sum + added.sum, total->magnitude + added.magnitude};
}

/* Switches to the default floating-point state and returns the program's, which may trap on exceptions,
 * have flags that it tests, or round in another way. With `flushes`, subnormal numbers count as zero,
 * since they are slow. */
static inline uint64_t float_state_enter(bool flushes) {
#ifdef __x86_64__
    enum { NO_TRAPS = 0x1f80, FLUSH = 0x8040 };
    uint32_t saved = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(NO_TRAPS | (flushes ? FLUSH : 0));
    return saved;
#elif defined(__aarch64__)
    uint64_t saved = (uint64_t)__builtin_aarch64_get_fpcr() << 32 | __builtin_aarch64_get_fpsr();
    __builtin_aarch64_set_fpcr(flushes << 24);
    return saved;
#else
    return flushes;
#endif
}

static inline void float_state_leave(uint64_t saved) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(saved);
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr(saved >> 32);
    __builtin_aarch64_set_fpsr(saved);
#else
    (void)saved;
#endif
}

#endif
