/* The sketch of a reduction's operand or result. Numbers are widened to eight bytes a batch at a time, so
 * that each method needs one loop for all types. */
#include "vectors.h"

#define KEYS256 DIGEST_KEYS64(0), DIGEST_KEYS64(64), DIGEST_KEYS64(128), DIGEST_KEYS64(192)

const uint64_t sketch_keys[2 * SKETCH_KEYS] = {KEYS256, KEYS256};

enum { BATCH = SKETCH_KEYS };

/* Some numbers of one segment. */
struct batch {
    const unsigned char *bytes;
    int64_t count;
    const uint64_t *keys;
    uint64_t *words; /* the segment's */
};

#define WIDEN(type, into)                                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                                    \
        type number;                                                                                         \
        memcpy(&number, bytes + i * sizeof number, sizeof number);                                           \
        (into)[i] = number;                                                                                  \
    }

/* Returns the smallest value that the lowest set bit of any number has, as the bits of a double. Every
 * number is a multiple of that. The result is complemented, so that 0 means that all numbers are zero. */
INLINED uint64_t lowest_set_bit(const unaligned64 *numbers, int64_t count) {
    int64_t least = INT64_MAX; /* less one, so that a zero is the greatest */
    for (int64_t i = 0; i < count; i++) {
        uint64_t size = numbers[i] & ~SIGN_BIT, others = size & MANTISSA_BITS ? size & (size - 1) : 0;
        int64_t lowest = (bits_of(double_of(size) - double_of(others)) - 1) & ~SIGN_BIT;
        least = lowest < least ? lowest : least;
    }
    return least < INT64_MAX ? ~(least + 1) : 0;
}

INLINED void add_float_sum(const struct batch *batch, int size) {
    double room[BATCH];
    const unaligned_double *numbers = as_doubles(batch->bytes, batch->count, size, room);
    struct float_sum total = {double_of(batch->words[0]), double_of(batch->words[1])};
    add_weighted(&total, numbers, batch->count, batch->keys);
    batch->words[0] = bits_of(total.sum);
    batch->words[1] = bits_of(total.magnitude);
    uint64_t grain = lowest_set_bit((const unaligned64 *)numbers, batch->count);
    batch->words[2] = grain > batch->words[2] ? grain : batch->words[2];
}

enum { HAS_UNORDERED = 1, HAS_NEGATIVE_ZERO = 2 };

/* Converts floats to unsigned words with the same order. Returns HAS_UNORDERED if one is a NaN or
 * subnormal, for which the result of a comparison is not defined, and HAS_NEGATIVE_ZERO if one is -0. */
INLINED uint64_t order_floats(uint64_t *numbers, int64_t count, int size) {
    uint64_t all = UINT64_MAX >> (65 - 8 * size), smallest = size == sizeof(float) ? 1 << 23 : 1L << 52;
    uint64_t infinity = all - smallest + 1, has_unordered = 0, has_negative_zero = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t magnitude = numbers[i] & all;
        has_unordered |= (magnitude > infinity) | (magnitude - 1 < smallest - 1);
        has_negative_zero |= numbers[i] == ~all;
        numbers[i] = ((int64_t)numbers[i] < 0 ? -magnitude : magnitude) ^ SIGN_BIT;
    }
    return has_unordered * HAS_UNORDERED | has_negative_zero * HAS_NEGATIVE_ZERO;
}

/* Converts numbers to 64-bit words as `kind` says, so that unsigned operations apply. Returns the flags of
 * order_floats. */
INLINED uint64_t widen(struct sketch_kind kind, const unsigned char *bytes, int64_t count,
                       uint64_t *restrict numbers) {
    switch (kind.is_signed || kind.is_float ? -kind.size : kind.size) {
        /* clang-format off */
    case 1: WIDEN(uint8_t, numbers) break;
    case 2: WIDEN(uint16_t, numbers) break;
    case 4: WIDEN(uint32_t, numbers) break;
    case -1: WIDEN(int8_t, numbers) break;
    case -2: WIDEN(int16_t, numbers) break;
    case -4: WIDEN(int32_t, numbers) break;
    default: WIDEN(uint64_t, numbers)
        /* clang-format on */
    }
    uint64_t special_values = kind.is_float ? order_floats(numbers, count, kind.size) : 0;
    for (int64_t i = 0; kind.takes_truths && i < count; i++)
        numbers[i] = numbers[i] != 0;
    bool orders_signs = kind.method == SKETCH_MAX && kind.is_signed;
    uint64_t flipped = (orders_signs ? SIGN_BIT : 0) ^ (kind.complements ? UINT64_MAX : 0);
    for (int64_t i = 0; flipped && i < count; i++)
        numbers[i] ^= flipped;
    return special_values;
}

INLINED void add_sum(const struct batch *batch, struct sketch_kind kind, const uint64_t *numbers) {
    uint64_t plain = 0, by_low_half = 0, by_high_half = 0, largest = batch->words[2];
    for (int64_t i = 0; i < batch->count; i++) {
        plain += numbers[i];
        by_low_half += numbers[i] * (uint32_t)batch->keys[i];
        by_high_half += numbers[i] * (batch->keys[i] >> 32);
    }
    /* Vector units saturate narrow sums, so the checker must know whether one can have overflowed. */
    bool is_narrow = kind.size <= 2;
    for (int64_t i = 0; is_narrow && i < batch->count; i++) {
        uint64_t magnitude = (int64_t)numbers[i] < 0 ? -numbers[i] : numbers[i];
        largest = magnitude > largest ? magnitude : largest;
    }
    batch->words[0] += plain;
    batch->words[1] += by_low_half;
    batch->words[2] = is_narrow ? largest : batch->words[2] + by_high_half;
}

INLINED void add_xor(const struct batch *batch, const uint64_t *numbers) {
    uint64_t plain = 0, masked = 0, masked_again = 0;
    for (int64_t i = 0; i < batch->count; i++) {
        plain ^= numbers[i];
        masked ^= numbers[i] & batch->keys[i];
        masked_again ^= numbers[i] & (batch->keys[i] << 32 | batch->keys[i] >> 32);
    }
    batch->words[0] ^= plain;
    batch->words[1] ^= masked;
    batch->words[2] ^= masked_again;
}

INLINED void add_bound(const struct batch *batch, bool is_or, const uint64_t *numbers) {
    uint64_t bound = batch->words[0];
    for (int64_t i = 0; is_or && i < batch->count; i++)
        bound |= numbers[i];
    for (int64_t i = 0; !is_or && i < batch->count; i++)
        bound = numbers[i] > bound ? numbers[i] : bound;
    batch->words[0] = bound;
}

/* Notes which numbers of a result equal this rank's operand, and the first that the operand exceeds. The
 * indexes are NULL unless the numbers are pairs. */
INLINED void compare_with_operand(const struct reduction_sketch *sketch, const struct batch *batch,
                                  const uint64_t *operands, const uint64_t *results,
                                  const uint64_t *operand_indexes, const uint64_t *result_indexes) {
    int64_t count = batch->count, first = sketch->added;
    unsigned char is_equal[8 + BATCH + 8] = {0}, exceeds[BATCH];
    bool is_or = sketch->kind.method == SKETCH_OR;
    for (int64_t i = 0; i < count; i++) {
        is_equal[first % 8 + i] = operands[i] == results[i];
        exceeds[i] = is_or ? (operands[i] & ~results[i]) != 0 : operands[i] > results[i];
    }
    for (int64_t i = 0; result_indexes && i < count; i++) {
        exceeds[i] |= is_equal[first % 8 + i] & (operand_indexes[i] > result_indexes[i]);
        is_equal[first % 8 + i] &= operand_indexes[i] == result_indexes[i];
    }
    /* The product gathers the lowest bits of eight bytes in its highest byte. */
    for (int64_t i = 0; i < first % 8 + count; i += 8)
        sketch->equal[(first + i) / 8] |= *(const unaligned64 *)(is_equal + i) * 0x0102040810204080u >> 56;
    const unsigned char *exceeding = memchr(exceeds, 1, count);
    if (exceeding && !batch->words[2])
        batch->words[2] = first + (exceeding - exceeds) + 1;
}

/* Widens one part of each pair. Each size has a loop of its own, since a memcpy of a size that is not
 * constant is a call. */
INLINED uint64_t widen_part(struct sketch_kind kind, const unsigned char *bytes, int64_t count, int stride,
                            uint64_t *numbers) {
    unsigned char parts[BATCH * sizeof(uint64_t)];
    for (int64_t i = 0; kind.size == 2 && i < count; i++)
        memcpy(parts + 2 * i, bytes + i * stride, 2);
    for (int64_t i = 0; kind.size == 4 && i < count; i++)
        memcpy(parts + 4 * i, bytes + i * stride, 4);
    for (int64_t i = 0; kind.size == 8 && i < count; i++)
        memcpy(parts + 8 * i, bytes + i * stride, 8);
    return widen(kind, parts, count, numbers);
}

/* Pairs as words. The greater word of an index is the one that wins a tie. */
struct pairs {
    uint64_t values[BATCH], indexes[BATCH];
};

INLINED uint64_t widen_pairs(struct sketch_kind kind, const unsigned char *bytes, int64_t count,
                             struct pairs *pairs) {
    struct sketch_kind index = {SKETCH_MAX, kind.second_size, .is_float = kind.second_is_float,
                                .is_signed = !kind.second_is_float, .complements = true};
    return widen_part(kind, bytes, count, sketch_stride(kind), pairs->values) |
           widen_part(index, bytes + kind.size, count, sketch_stride(kind), pairs->indexes);
}

INLINED void add_pairs(const struct reduction_sketch *sketch, const struct batch *batch) {
    struct pairs pairs, operand;
    batch->words[1] |= widen_pairs(sketch->kind, batch->bytes, batch->count, &pairs);
    add_bound(batch, false, pairs.values);
    if (!sketch->operand)
        return;
    widen_pairs(sketch->kind, sketch->operand + sketch->added * sketch_stride(sketch->kind), batch->count,
                &operand);
    compare_with_operand(sketch, batch, operand.values, pairs.values, operand.indexes, pairs.indexes);
}

/* Returns the numbers as doubles. A complex one takes two. */
INLINED const unaligned_double *as_factors(const struct batch *batch, struct sketch_kind kind, double *room) {
    if (kind.is_float)
        return as_doubles(batch->bytes, batch->count * sketch_stride(kind) / kind.size, kind.size, room);
    uint64_t numbers[BATCH];
    widen(kind, batch->bytes, batch->count, numbers);
    for (int64_t i = 0; i < batch->count; i++)
        room[i] = kind.is_signed ? (double)(int64_t)numbers[i] : (double)numbers[i];
    return room;
}

/* Multiplies by each number or, if its key is odd, by its inverse, so that misplaced numbers show. The
 * exponent is kept apart, so that the product neither overflows nor underflows. */
INLINED void add_product(const struct batch *batch, struct sketch_kind kind) {
    enum { BIAS = 1023, LARGEST_EXPONENT = 256 };
    double room[2 * BATCH], reals[BATCH], imaginaries[BATCH];
    const unaligned_double *parts = as_factors(batch, kind, room);
    uint64_t reach = batch->words[2];
    for (int64_t i = 0; i < batch->count; i++) {
        double x = kind.second_size ? parts[2 * i] : parts[i], y = kind.second_size ? parts[2 * i + 1] : 0;
        double square = x * x + y * y, inverse = 1 / square;
        uint64_t farther = bits_of(square > inverse ? square : inverse) & ~SIGN_BIT;
        reach = farther > reach ? farther : reach;
        reals[i] = x * (batch->keys[i] & 1 ? inverse : 1);
        imaginaries[i] = y * (batch->keys[i] & 1 ? -inverse : 1);
    }
    double real = batch->words[2] ? double_of(batch->words[0]) : 1, imaginary = double_of(batch->words[1]);
    uint32_t exponent = batch->words[2];
    for (int64_t i = 0; i < batch->count; i++) {
        double next = real * reals[i] - imaginary * imaginaries[i];
        imaginary = real * imaginaries[i] + imaginary * reals[i];
        real = next;
        int64_t excess = (int64_t)(bits_of(__builtin_fabs(real) + __builtin_fabs(imaginary)) >> 52) - BIAS;
        if (__builtin_expect(excess < -LARGEST_EXPONENT || excess > LARGEST_EXPONENT, false)) {
            double scale = double_of((uint64_t)(BIAS - excess) << 52);
            real *= scale;
            imaginary *= scale;
            exponent += excess;
        }
    }
    batch->words[0] = bits_of(real);
    batch->words[1] = bits_of(imaginary);
    batch->words[2] = reach >> 32 << 32 | exponent;
}

INLINED void add_batch(const struct reduction_sketch *sketch, const struct batch *batch) {
    if (sketch->kind.method == SKETCH_FLOAT_SUM)
        return add_float_sum(batch, sketch->kind.size);
    uint64_t numbers[BATCH], operands[BATCH];
    uint64_t special_values = widen(sketch->kind, batch->bytes, batch->count, numbers);
    if (sketch->kind.method == SKETCH_SUM)
        return add_sum(batch, sketch->kind, numbers);
    if (sketch->kind.method == SKETCH_XOR)
        return add_xor(batch, numbers);
    add_bound(batch, sketch->kind.method == SKETCH_OR, numbers);
    batch->words[1] |= special_values;
    if (!sketch->operand)
        return;
    widen(sketch->kind, sketch->operand + sketch->added * sketch->kind.size, batch->count, operands);
    compare_with_operand(sketch, batch, operands, numbers, NULL, NULL);
}

/* Products and pairs are rare, and take twice the stack, so they have functions of their own. */
DEFINE_VECTORIZED(add_batch, (const struct reduction_sketch *sketch, const struct batch *batch),
                  (sketch, batch))
DEFINE_VECTORIZED(add_pairs, (const struct reduction_sketch *sketch, const struct batch *batch),
                  (sketch, batch))
DEFINE_VECTORIZED(add_product, (const struct batch *batch, struct sketch_kind kind), (batch, kind))

void sketch_add_to_reduction(struct reduction_sketch *sketch, const void *bytes, size_t length) {
    uint64_t float_state = float_state_enter(false);
    struct batch batch = {.bytes = bytes};
    for (int64_t left = length / sketch_stride(sketch->kind); left > 0; left -= batch.count) {
        batch.count = sketch->per_segment - sketch->added % sketch->per_segment;
        batch.count = batch.count < left ? batch.count : left;
        batch.count = batch.count < BATCH ? batch.count : BATCH;
        batch.keys = sketch_keys + (sketch->seed + sketch->added) % SKETCH_KEYS;
        batch.words = sketch->segments[sketch->added / sketch->per_segment].words;
        if (sketch->kind.method == SKETCH_PRODUCT)
            add_product_vectorized(&batch, sketch->kind);
        else if (sketch->kind.second_size)
            add_pairs_vectorized(sketch, &batch);
        else
            add_batch_vectorized(sketch, &batch);
        batch.bytes += batch.count * sketch_stride(sketch->kind);
        sketch->added += batch.count;
    }
    float_state_leave(float_state);
}
