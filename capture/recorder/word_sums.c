#include "word_sums.h"

#include <string.h>

#include "../sketch/sketch.h"
#include "pack.h"

struct record {
    struct word_sums sums;
    /* Bit i is set if block i of a destination is as it was at the start, and the next if its last word is.
     */
    uint32_t unchanged;
    uint16_t last_word, blocks[OBSERVE_BLOCKS]; /* the low bits of their digests */
};

static void copy_word(void *word, const void *bytes, int64_t length) { memcpy(word, bytes, length); }

bool word_sums_read_last(const struct segment *segment, struct observation *taken) {
    int64_t size = sizeof taken->last_word;
    return pack_read(segment, taken->length - size, size, taken->trust, copy_word, &taken->last_word);
}

struct summing {
    struct word_sums *sums;
    int64_t offset;
};

static void add(void *context, const void *bytes, int64_t length) {
    struct summing *summing = context;
    sketch_add_to_sums(summing->sums, bytes, length, summing->offset);
    summing->offset += length;
}

static uint32_t unchanged_parts(const struct buffer *buffer, const struct observation *taken, int blocks) {
    const struct observation *initial = &buffer->initial;
    bool is_comparable = buffer->side == SIDE_RECV && buffer->segment_count == 1 &&
                         buffer->seen.known_from_start && initial->length == taken->length;
    if (!is_comparable)
        return 0;
    uint32_t unchanged = (initial->last_word == taken->last_word) << OBSERVE_BLOCKS;
    for (int i = 0; i < blocks; i++)
        unchanged |= (initial->blocks[i] == taken->blocks[i]) << i;
    return unchanged;
}

void word_sums_write(const struct buffer *buffer, const struct segment *segment,
                     const struct observation *taken, struct journal_snapshot snapshot) {
    int blocks = (taken->length + taken->block_size - 1) / taken->block_size;
    struct record record = {.unchanged = unchanged_parts(buffer, taken, blocks),
                            .last_word = digest_word(taken->last_word)};
    for (int i = 0; i < blocks; i++)
        record.blocks[i] = taken->blocks[i];
    snapshot.part = PART_WORD_SUMS;
    snapshot.offset = taken->block_size;
    snapshot.length = taken->length;
    if (pack_read(segment, 0, taken->length, taken->trust, add, &(struct summing){&record.sums, 0}))
        evidence_write_sketch(snapshot, &record,
                              offsetof(struct record, blocks) + blocks * sizeof *record.blocks);
}
