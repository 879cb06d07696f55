/* Sketches: evidence that is much smaller than its data. docs/trace-format.md defines them, and
 * internal/sketch computes the same. Any thread may call these, and none disturbs the floating-point state.
 */
#ifndef VERBATIM_SKETCH_H
#define VERBATIM_SKETCH_H

#include <stdbool.h>

#include "../digest.h"

/* Reductions. */

enum sketch_method { SKETCH_NONE, SKETCH_FLOAT_SUM, SKETCH_SUM, SKETCH_XOR, SKETCH_MAX, SKETCH_OR };

/* A minimum is the maximum of complements, an "and" the "or" of those, and a logical operator takes truths.
 */
struct sketch_kind {
    enum sketch_method method;
    int size; /* of a number: 1, 2, 4 or 8 bytes */
    bool is_float, is_signed, takes_truths, complements;
};

struct sketch_segment {
    uint64_t words[3];
};

struct reduction_sketch {
    struct sketch_kind kind;
    uint64_t seed;
    int64_t per_segment, added;      /* numbers */
    struct sketch_segment *segments; /* zeros at first */
    /* For a result, this rank's operand, or NULL. Each number that equals it gets a bit, clear at first. */
    const unsigned char *operand;
    unsigned char *equal;
};

/* Takes the next whole numbers. */
void sketch_add_to_reduction(struct reduction_sketch *sketch, const void *bytes, size_t length);

/* Copies. */

/* Sums over a payload's words, by powers of their index: of the words, and of their high halves. */
struct word_sums {
    uint64_t of_words[3], of_high_halves[2];
};

/* Takes bytes from an offset in the payload, which is a multiple of eight. */
void sketch_add_to_sums(struct word_sums *sums, const void *bytes, size_t length, uint64_t offset);

/* Windows. */

enum { SKETCH_WORD = 4 }; /* has a checksum of four bits, and a bit that says whether it changed */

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

/* `before` may be NULL. */
void sketch_block(const void *bytes, const void *before, size_t length, struct block_sketch *sketch);

/* What an accumulate adds to a block's sum. */
struct operand_sum {
    int64_t block;
    union {
        struct float_sum floats;
        uint64_t integers;
    };
};

/* Takes numbers of four or eight bytes that go to an offset within one block. */
void sketch_add_to_operand(struct operand_sum *sum, struct sketch_kind kind, const void *bytes, size_t length,
                           size_t offset);

#endif
