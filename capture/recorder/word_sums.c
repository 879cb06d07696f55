#include "word_sums.h"

#include <string.h>

#include "../digest.h"
#include "pack.h"

/* The data of a PART_WORD_SUMS snapshot; see docs/trace-format.md. */
struct record {
    struct word_sums sums;
    /* Bit i is set if block i of a destination is unchanged since the operation began. Bit OBSERVE_BLOCKS
     * says the same of its last word. */
    uint32_t unchanged;
    uint16_t last_word, blocks[OBSERVE_BLOCKS]; /* the low bits of their digests */
};

struct reading {
    struct observation *taken;
    int64_t offset;
};

static void keep_last_word(uint64_t *word, const unsigned char *bytes, int64_t length) {
    if (length >= (int64_t)sizeof *word)
        memcpy(word, bytes + length - sizeof *word, sizeof *word);
    else
        for (int64_t i = 0; i < length; i++)
            *word = *word >> 8 | (uint64_t)bytes[i] << 56;
}

static void add_to_blocks(struct observation *taken, const unsigned char *bytes, int64_t length,
                          int64_t offset) {
    for (int64_t part; length > 0; bytes += part, length -= part, offset += part) {
        part = MIN(length, taken->block_size - (offset & (taken->block_size - 1)));
        taken->blocks[offset >> __builtin_ctzl(taken->block_size)] += digest_bytes(bytes, part, offset);
    }
}

/* Digests and sums the bytes in small pieces, so that the second pass finds each piece in the cache. */
static void add(void *context, const void *bytes, int64_t length) {
    enum { PIECE = 16 << 10 };
    struct reading *reading = context;
    struct observation *taken = reading->taken;
    keep_last_word(&taken->last_word, bytes, length);
    for (int64_t at = 0, part; at < length; at += part, reading->offset += part) {
        const unsigned char *first = (const unsigned char *)bytes + at;
        part = MIN(length - at, PIECE);
        add_to_blocks(taken, first, part, reading->offset);
        if (taken->has_sums)
            sketch_add_to_sums(&taken->sums, first, part, reading->offset);
    }
}

bool word_sums_take(const struct segment *segment, struct observation *taken) {
    memset(taken->blocks, 0, sizeof taken->blocks);
    taken->sums = (struct word_sums){0};
    return pack_read(segment, 0, taken->length, taken->trust, add, &(struct reading){taken, 0});
}

static uint32_t unchanged_parts(const struct buffer *buffer, const struct observation *taken, int blocks) {
    const struct observation *initial = buffer_initial(buffer);
    bool is_comparable = buffer->side == SIDE_RECV && buffer->segment_count == 1 &&
                         buffer->seen.known_from_start && initial->length == taken->length;
    if (!is_comparable)
        return 0;
    uint32_t unchanged = (initial->last_word == taken->last_word) << OBSERVE_BLOCKS;
    for (int i = 0; i < blocks; i++)
        unchanged |= (initial->blocks[i] == taken->blocks[i]) << i;
    return unchanged;
}

void word_sums_write(const struct buffer *buffer, const struct observation *taken,
                     struct journal_snapshot snapshot) {
    int blocks = (taken->length + taken->block_size - 1) / taken->block_size;
    struct record record = {.sums = taken->sums,
                            .unchanged = unchanged_parts(buffer, taken, blocks),
                            .last_word = digest_word(taken->last_word)};
    for (int i = 0; i < blocks; i++)
        record.blocks[i] = taken->blocks[i];
    snapshot.part = PART_WORD_SUMS;
    snapshot.offset = taken->block_size;
    snapshot.length = taken->length;
    evidence_write_sketch(snapshot, &record,
                          offsetof(struct record, blocks) + blocks * sizeof *record.blocks);
}
