/* Sketches are checksums and sums that stand in for data that is not kept. docs/trace-format.md defines
 * them, and internal/sketch computes the same in Go. Any thread may call these functions, and none
 * disturbs the floating-point state. */
#ifndef VERBATIM_SKETCH_H
#define VERBATIM_SKETCH_H

#include <stdbool.h>

#include "../digest.h"

/* Sketches of reductions. */

enum sketch_method {
    SKETCH_NONE,
    SKETCH_FLOAT_SUM,
    SKETCH_SUM,
    SKETCH_XOR,
    SKETCH_MAX,
    SKETCH_OR,
    SKETCH_PRODUCT
};

/* How to sketch one type under one operator. With `complements`, numbers are inverted first, which turns a
 * minimum into a maximum and an "and" into an "or". With `takes_truths`, each counts as 0 or 1, for the
 * logical operators. A number may have a second part: the index of a pair, or the imaginary part of a
 * factor. A complex sum has none, since its parts are added apart. */
struct sketch_kind {
    enum sketch_method method;
    int size, second_size; /* of a number's parts: 1, 2, 4 or 8 bytes, or 0 if it has no second */
    bool is_float, is_signed, takes_truths, complements, second_is_float;
};

static inline int sketch_stride(struct sketch_kind kind) { return kind.size + kind.second_size; }

/* The sketch of one range of numbers. Its words depend on the method:
 * - SKETCH_FLOAT_SUM: the weighted sum, the sum of its terms' magnitudes, and the lowest set bit of any
 *   number.
 * - SKETCH_SUM: the plain sum and two weighted sums. For narrow types, the last is the largest magnitude
 *   instead.
 * - SKETCH_XOR: the plain xor, and two under pseudo-random masks.
 * - SKETCH_MAX and SKETCH_OR: the maximum or the "or", flags for special floats, and one more than the
 *   index of the first result that this rank's operand exceeds.
 * - SKETCH_PRODUCT: a product of the numbers and their inverses, as a real and an imaginary part; and the
 *   power of two that scales it, below the high half of the greatest squared magnitude of any number or its
 *   inverse. */
struct sketch_segment {
    uint64_t words[3];
};

struct reduction_sketch {
    struct sketch_kind kind;
    uint64_t seed;
    int64_t per_segment, added;      /* how many numbers a segment has, and have been added */
    struct sketch_segment *segments; /* zeros at first */
    /* When a result is sketched: this rank's operand, or NULL. `equal` starts as zeros, and gets a bit for
     * each number of the result that equals the operand's. */
    const unsigned char *operand;
    unsigned char *equal;
};

/* Adds the next bytes, which must be whole numbers. */
void sketch_add_to_reduction(struct reduction_sketch *sketch, const void *bytes, size_t length);

/* Sketches of payloads that are only copied. */

/* Sums that locate a damaged word: of the words times their index to the powers 0 to 2, and of their high
 * halves times the powers 0 and 1. */
struct word_sums {
    uint64_t of_words[3], of_high_halves[2];
};

/* Adds the bytes that lie at `offset` in the payload, which is a multiple of eight. */
void sketch_add_to_sums(struct word_sums *sums, const void *bytes, size_t length, uint64_t offset);

/* Sketches of windows and one-sided accesses. */

enum { SKETCH_WORD = 4 }; /* a word gets a 4-bit checksum, and a bit that says whether it changed */

static inline size_t sketch_checksums_size(size_t length) { return (length + 7) / 8; }
void sketch_checksums(const void *bytes, size_t length, unsigned char *checksums);

struct float_sum {
    double sum, magnitude;
};

/* The target does not know what its window holds, so it sums a block as each of four types. */
struct block_sketch {
    unsigned char checksums[DIGEST_BLOCK / SKETCH_WORD / 2], changed[DIGEST_BLOCK / SKETCH_WORD / 8];
    struct float_sum doubles, floats;
    uint64_t int64s;
    uint32_t int32s, knows_changes;
};

/* `before` is the block's earlier contents, or NULL if they are not known. */
void sketch_block(const void *bytes, const void *before, size_t length, struct block_sketch *sketch);

/* What an accumulate adds to a block's sum. */
struct operand_sum {
    int64_t block;
    union {
        struct float_sum floats;
        uint64_t integers;
    };
};

/* Adds numbers of four or eight bytes that are accumulated at `offset` within one block. */
void sketch_add_to_operand(struct operand_sum *sum, struct sketch_kind kind, const void *bytes, size_t length,
                           size_t offset);

#endif
