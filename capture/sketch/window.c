/* The sketches of a window's blocks, and of what one-sided operations move. */
#include "vectors.h"

enum { WORDS = DIGEST_BLOCK / SKETCH_WORD };

/* The factor has no three equal bits in a row, so flipping any one bit of a word changes the top four bits
 * of the product. */
#define CHECKSUM_FACTOR 0x9b5a6d35u

/* Returns the 4-bit checksums of two 32-bit words, in one byte. */
INLINED unsigned char checksums_of(uint64_t words) {
    return (uint32_t)words * CHECKSUM_FACTOR >> 28 | ((uint32_t)(words >> 32) * CHECKSUM_FACTOR >> 28) << 4;
}

INLINED void checksum_words(const unaligned64 *words, size_t count, unsigned char *restrict into) {
    for (size_t i = 0; i < count; i++)
        into[i] = checksums_of(words[i]);
}

DEFINE_VECTORIZED(checksum_words, (const unaligned64 *words, size_t count, unsigned char *into),
                  (words, count, into))

void sketch_checksums(const void *bytes, size_t length, unsigned char *checksums) {
    checksum_words_vectorized(bytes, length / 8, checksums);
    if (length % 8 == 0)
        return;
    uint64_t last = 0;
    memcpy(&last, (const char *)bytes + length / 8 * 8, length % 8);
    checksums[length / 8] = checksums_of(last);
}

INLINED void mark_changes(const unaligned32 *now, const unaligned32 *before, unsigned char *changed) {
    unsigned char differs[WORDS];
    for (int i = 0; i < WORDS; i++)
        differs[i] = now[i] != before[i];
    /* The product gathers the lowest bits of eight bytes in its highest byte. */
    for (int i = 0; i < WORDS / 8; i++)
        changed[i] = ((const unaligned64 *)differs)[i] * 0x0102040810204080u >> 56;
}

INLINED void add_floats(struct float_sum *total, const void *bytes, size_t count, int size,
                        const uint64_t *keys) {
    double room[WORDS];
    add_weighted(total, as_doubles(bytes, count, size, room), count, keys);
}

DEFINE_VECTORIZED(add_floats,
                  (struct float_sum * total, const void *bytes, size_t count, int size, const uint64_t *keys),
                  (total, bytes, count, size, keys))

INLINED void sum_block(const void *bytes, struct block_sketch *sketch) {
    sketch->doubles = sketch->floats = (struct float_sum){0};
    add_floats(&sketch->doubles, bytes, WORDS / 2, sizeof(double), sketch_keys);
    add_floats(&sketch->floats, bytes, WORDS, sizeof(float), sketch_keys);
    uint64_t int64s = 0;
    uint32_t int32s = 0;
    for (int i = 0; i < WORDS / 2; i++)
        int64s += ((const unaligned64 *)bytes)[i] * (sketch_keys[i] | 1);
    for (int i = 0; i < WORDS; i++)
        int32s += ((const unaligned32 *)bytes)[i] * ((uint32_t)sketch_keys[i] | 1);
    sketch->int64s = int64s;
    sketch->int32s = int32s;
}

INLINED void fill_block(const void *bytes, const void *before, struct block_sketch *sketch) {
    checksum_words(bytes, DIGEST_BLOCK / 8, sketch->checksums);
    mark_changes(bytes, before, sketch->changed);
    sum_block(bytes, sketch);
}

DEFINE_VECTORIZED(fill_block, (const void *bytes, const void *before, struct block_sketch *sketch),
                  (bytes, before, sketch))

/* Pads a window's last block with zeros if it is short. */
static const void *padded(const void *bytes, size_t length, unsigned char room[DIGEST_BLOCK]) {
    if (length == DIGEST_BLOCK)
        return bytes;
    return memcpy(memset(room, 0, DIGEST_BLOCK), bytes, length);
}

void sketch_block(const void *bytes, const void *before, size_t length, struct block_sketch *sketch) {
    unsigned char rooms[2][DIGEST_BLOCK];
    bytes = padded(bytes, length, rooms[0]);
    sketch->knows_changes = before != NULL;
    uint64_t float_state = float_state_enter(true); /* small integers are subnormal numbers */
    fill_block_vectorized(bytes, before ? padded(before, length, rooms[1]) : bytes, sketch);
    float_state_leave(float_state);
}

void sketch_add_to_operand(struct operand_sum *sum, struct sketch_kind kind, const void *bytes, size_t length,
                           size_t offset) {
    const uint64_t *keys = sketch_keys + offset / kind.size;
    size_t count = length / kind.size;
    if (kind.is_float) {
        uint64_t float_state = float_state_enter(true);
        add_floats_vectorized(&sum->floats, bytes, count, kind.size, keys);
        return float_state_leave(float_state);
    }
    for (size_t i = 0; i < count; i++)
        sum->integers +=
            (kind.size == 8 ? ((const unaligned64 *)bytes)[i] : ((const unaligned32 *)bytes)[i]) *
            (keys[i] | 1);
}
