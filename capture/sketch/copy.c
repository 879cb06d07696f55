/* The sums that locate a damaged word. They are computed as running sums of running sums, from the last
 * word to the first, which needs no multiplication for each word. */
#include "vectors.h"

enum { ROW = sizeof(words4), LANES = ROW / 8 };

static void add_word(struct word_sums *sums, uint64_t word, uint64_t index) {
    sums->of_words[0] += word;
    sums->of_words[1] += word * index;
    sums->of_words[2] += word * index * index;
    sums->of_high_halves[0] += word >> 32;
    sums->of_high_halves[1] += (word >> 32) * index;
}

INLINED void add_rows(struct word_sums *sums, const words4 *rows, size_t count, uint64_t first) {
    /* These weigh row j by 1, by j, and by j (j - 1) / 2. */
    words4 plain = {0}, by_row = {0}, by_pairs = {0}, high = {0}, high_by_row = {0};
#pragma GCC unroll 4
    for (size_t j = count; j-- > 0;) {
        by_pairs += by_row;
        by_row += plain;
        plain += rows[j];
        high_by_row += high;
        high += rows[j] >> 32;
    }
    for (int lane = 0; lane < LANES; lane++) {
        uint64_t start = first + lane, by_square = 2 * by_pairs[lane] + by_row[lane];
        sums->of_words[0] += plain[lane];
        sums->of_words[1] += LANES * by_row[lane] + start * plain[lane];
        sums->of_words[2] +=
            LANES * LANES * by_square + 2 * LANES * start * by_row[lane] + start * start * plain[lane];
        sums->of_high_halves[0] += high[lane];
        sums->of_high_halves[1] += LANES * high_by_row[lane] + start * high[lane];
    }
}

DEFINE_VECTORIZED(add_rows, (struct word_sums * sums, const words4 *rows, size_t count, uint64_t first),
                  (sums, rows, count, first))

void sketch_add_to_sums(struct word_sums *sums, const void *bytes, size_t length, uint64_t offset) {
    add_rows_vectorized(sums, bytes, length / ROW, offset / 8);
    for (size_t at = length / ROW * ROW; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, length - at < 8 ? length - at : 8);
        add_word(sums, word, (offset + at) / 8);
    }
}
