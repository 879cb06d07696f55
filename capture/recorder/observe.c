#include "observe.h"

#include "../digest.h"
#include "allocation.h"
#include "pack.h"

enum {
    MAX_UNFOLDED = 16,
    SAMPLE_ELEMENTS = 16,
    WHOLE_SAMPLE = 256, /* bytes of a reduction that are not worth sampling from */
    MAX_SAMPLED_SHARES = 16,
};

static struct journal_snapshot snapshot_of(const struct buffer *buffer, enum part part, unsigned marks) {
    return (struct journal_snapshot){
        .owner = buffer->owner, .side = buffer->side, .part = part, .marks = marks, .data = NO_DATA};
}

int64_t observe_block_size(int64_t length) {
    int64_t size = OBSERVE_BLOCK;
    while (size * OBSERVE_BLOCKS < length)
        size *= 2;
    return size;
}

static inline bool take_segment(const struct segment *segment, int64_t length, enum trust trust,
                                struct observation *taken) {
    taken->trust = trust;
    taken->length = length;
    taken->digest = 0;
    taken->block_size = observe_block_size(length);
    if (!pack_digest_blocks(segment, length, taken->block_size, trust, taken->blocks))
        return false;
    for (int64_t block = 0; block * taken->block_size < length; block++)
        taken->digest += taken->blocks[block];
    return true;
}

/* The digests of a buffer's segments, from its last reading until they are written. */
static struct {
    struct observation *items;
    int64_t capacity;
} segments;

bool observe_take(const struct buffer *buffer, int64_t length, enum trust trust, struct observation *taken) {
    if (buffer->segment_count == 1) {
        struct segment segment = buffer_segment(buffer, 0);
        return take_segment(&segment, length, trust, taken);
    }
    if (buffer->segment_count > segments.capacity)
        segments.items =
            recorder_resize(segments.items, segments.capacity = buffer->segment_count, sizeof *taken);
    taken->length = buffer->size;
    taken->digest = 0;
    for (int64_t i = 0; i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        struct observation *part = &segments.items[i];
        if (!take_segment(&segment, segment_size(&segment), trust, part))
            return false;
        if (part->length > 0)
            taken->digest += buffer->side == SIDE_RECV ? digest_fold(part->digest, i, buffer->fold_rank)
                                                       : digest_fold(part->digest, buffer->fold_rank, i);
    }
    return true;
}

static void write_sample(const struct buffer *buffer, int64_t share, int64_t share_start,
                         int64_t share_length, unsigned marks) {
    const struct sampling *sampling = &buffer->sampling;
    int64_t unit = buffer->first.type->unit, elements = share_length / unit;
    uint64_t spacing = (sampling->share_count + MAX_SAMPLED_SHARES - 1) / MAX_SAMPLED_SHARES;
    if (elements == 0 || (spacing > 1 && share % spacing != sampling->seed % spacing))
        return;
    int64_t count = MIN(elements, SAMPLE_ELEMENTS);
    /* Positions past either end are drawn too, so that the first and last elements get their turn. */
    int64_t first = (int64_t)(digest_mix(sampling->seed) % (elements + count - 1)) - (count - 1);
    struct journal_snapshot sample = snapshot_of(buffer, PART_SAMPLE, marks);
    sample.offset = share_start + MIN(MAX(first, 0), elements - count) * unit;
    sample.length = count * unit;
    if (pack_digest(&buffer->first, sample.offset, sample.length, 0, TRUST_IN_USE, &sample.digest) &&
        evidence_keep(&sample, &buffer->first, sample.offset, TRUST_IN_USE, BUDGET_SAMPLES))
        evidence_write(&sample);
}

static void write_samples(const struct buffer *buffer, unsigned marks) {
    const struct sampling *sampling = &buffer->sampling;
    if (!sampling->share_starts) {
        write_sample(buffer, sampling->share, 0, buffer->size, marks);
        return;
    }
    int64_t item = buffer->first.type->size;
    for (int64_t share = 0; share < sampling->share_count; share++)
        write_sample(buffer, share, sampling->share_starts[share] * item,
                     (sampling->share_starts[share + 1] - sampling->share_starts[share]) * item, marks);
}

void observe_aligned_bounds(int64_t size, int64_t target_offset, int64_t bounds[3]) {
    bounds[0] = -target_offset & (DIGEST_BLOCK - 1);
    bounds[1] = bounds[0] + (MAX(size - bounds[0], 0) & -DIGEST_BLOCK);
    bounds[2] = size;
}

static void write_aligned(const struct buffer *buffer, unsigned marks) {
    int64_t bounds[3];
    observe_aligned_bounds(buffer->size, buffer->target_offset, bounds);
    for (int i = 0; i < 2; i++) {
        struct journal_snapshot aligned = snapshot_of(buffer, PART_ALIGNED, marks);
        aligned.offset = buffer->target_offset + bounds[i];
        aligned.length = bounds[i + 1] - bounds[i];
        if (aligned.length > 0 && pack_digest(&buffer->first, bounds[i], aligned.length, aligned.offset,
                                              TRUST_IN_USE, &aligned.digest))
            evidence_write(&aligned);
    }
}

bool observe_write_segment(const struct buffer *buffer, int64_t index, struct segment segment,
                           const struct observation *taken, unsigned marks, enum budget_kind budget) {
    struct journal_snapshot snapshot = snapshot_of(buffer, PART_PAYLOAD, marks);
    snapshot.segment = index;
    snapshot.length = taken->length;
    snapshot.digest = taken->digest;
    bool kept = evidence_keep(&snapshot, &segment, 0, taken->trust, budget);
    evidence_write(&snapshot);
    for (int64_t at = 0; taken->length > taken->block_size && at < taken->length; at += taken->block_size) {
        struct journal_snapshot block = snapshot_of(buffer, PART_BLOCK, marks);
        block.segment = index;
        block.offset = at;
        block.length = MIN(taken->length - at, taken->block_size);
        block.digest = taken->blocks[at / taken->block_size];
        evidence_write(&block);
    }
    return kept;
}

void observe_write(const struct buffer *buffer, const struct observation *taken, unsigned marks,
                   enum budget_kind budget) {
    if (buffer_is_unsettled(buffer))
        marks |= MARK_UNSETTLED;
    if (buffer->segment_count == 1) {
        bool is_the_data = marks & (buffer->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL);
        if (is_the_data && buffer->sampling.wanted && buffer->size <= WHOLE_SAMPLE)
            budget = BUDGET_SAMPLES;
        bool kept = observe_write_segment(buffer, 0, buffer_segment(buffer, 0), taken, marks, budget);
        if (is_the_data && !kept && buffer->sampling.wanted && buffer->first.type->unit > 0)
            write_samples(buffer, marks);
        if (is_the_data && buffer->target_offset >= 0 && (!kept || recorder.level != LEVEL_FULL))
            write_aligned(buffer, marks);
    } else if (buffer->segment_count <= MAX_UNFOLDED || buffer->fold_rank == NO_PEER ||
               evidence_keeps_bytes(budget)) {
        for (int64_t i = 0; i < buffer->segment_count; i++)
            if (segments.items[i].length > 0)
                observe_write_segment(buffer, i, buffer_segment(buffer, i), &segments.items[i], marks,
                                      budget);
    } else {
        struct journal_snapshot folded = snapshot_of(buffer, PART_FOLDED, marks);
        folded.length = taken->length;
        folded.digest = taken->digest;
        evidence_write(&folded);
    }
}

bool observe_payload(const struct buffer *buffer, int64_t length, unsigned marks, enum budget_kind budget,
                     enum trust trust, uint64_t *digest) {
    struct observation taken;
    if (!observe_take(buffer, length, trust, &taken))
        return false;
    observe_write(buffer, &taken, marks, budget);
    *digest = taken.digest;
    return true;
}

bool observe_digest(const struct buffer *buffer, enum trust trust, uint64_t *digest) {
    struct observation taken;
    if (!observe_take(buffer, buffer->size, trust, &taken))
        return false;
    *digest = taken.digest;
    return true;
}

void observe_unreadable(const struct buffer *buffer, unsigned marks) {
    struct journal_snapshot snapshot = snapshot_of(buffer, PART_PAYLOAD, marks | MARK_UNREADABLE);
    evidence_write(&snapshot);
}

/* Reads from the start of a segment that is `offset` bytes away from where the buffer is. */
static void write_context(const struct buffer *buffer, enum part part, struct segment segment, int64_t offset,
                          int64_t length) {
    struct journal_snapshot snapshot =
        snapshot_of(buffer, part, buffer->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL);
    snapshot.offset = offset;
    snapshot.length = length;
    segment.address += offset;
    enum trust trust = part == PART_HEAD ? TRUST_IN_USE : TRUST_NONE; /* only that is the payload's own */
    if (length > 0 && pack_digest(&segment, 0, length, 0, trust, &snapshot.digest)) {
        evidence_keep(&snapshot, &segment, 0, trust, BUDGET_CONTEXT);
        evidence_write(&snapshot);
    }
}

struct segment observe_flat_bytes(uintptr_t address, int64_t length) {
    static struct layout byte = {.size = 1, .extent = 1, .high = 1, .dense = true};
    return (struct segment){address, length, &byte};
}

static bool note_first_address(void *context, struct runs runs, bool extended) {
    (void)extended;
    *(uintptr_t *)context = runs.start;
    return false;
}

static void write_heads(const struct buffer *buffer, int64_t size) {
    const struct segment *segment = &buffer->first;
    int64_t length = MIN(size, HEAD_SIZE);
    uintptr_t low = segment_low(segment);
    if (size > HEAD_SIZE)
        write_context(buffer, PART_HEAD, *segment, 0, length);
    const struct allocation *allocation = allocation_known(low);
    if (allocation && allocation->start != low)
        write_context(buffer, PART_HEAD_AT_BASE, *segment, allocation->start - low, length);
    if (segment->address != low && segment->address != 0)
        write_context(buffer, PART_HEAD_AT_ARGUMENT, *segment, segment->address - low, length);
    if (!segment_is_dense(segment) && !segment->type->padded) {
        uintptr_t first;
        pack_walk(segment, 0, 1, note_first_address, &first);
        write_context(buffer, PART_HEAD_FLAT, observe_flat_bytes(first, length), 0, length);
    }
}

void observe_source_context(const struct buffer *buffer, bool new_site) {
    if (buffer->segment_count != 1 || buffer->listed || buffer->side != SIDE_SEND)
        return;
    const struct segment *segment = &buffer->first;
    write_heads(buffer, buffer->size);
    if (!new_site || !evidence_keeps_bytes(BUDGET_CONTEXT))
        return;
    uintptr_t low = segment_low(segment), high = segment_high(segment);
    int64_t before = MIN(low % MEMORY_PAGE, HEAD_SIZE), after = MIN(-high % MEMORY_PAGE, HEAD_SIZE);
    write_context(buffer, PART_NEARBY, observe_flat_bytes(segment->address, before),
                  low - before - segment->address, before);
    write_context(buffer, PART_NEARBY, observe_flat_bytes(segment->address, after), high - segment->address,
                  after);
}

void observe_destination_context(const struct buffer *buffer, int64_t received) {
    if (buffer->segment_count == 1 && !buffer->listed && received > 0)
        write_heads(buffer, received);
}
