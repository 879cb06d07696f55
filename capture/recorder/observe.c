#include "observe.h"

#include "../digest.h"
#include "access_evidence.h"
#include "allocation.h"
#include "fault_handler.h"
#include "pack.h"
#include "reduction_evidence.h"
#include "word_sums.h"

/* With more segments than this and no budget for bytes, one folded digest stands for all segments. */
enum { MAX_UNFOLDED = 16 };

static int64_t block_size_from(int64_t smallest, int64_t length) {
    int64_t size = smallest;
    while (size * OBSERVE_BLOCKS < length)
        size *= 2;
    return size;
}

int64_t observe_block_size(int64_t length) { return block_size_from(OBSERVE_BLOCK, length); }

static inline bool take_segment(const struct buffer *buffer, const struct segment *segment, int64_t length,
                                enum trust trust, bool is_data, struct observation *taken) {
    bool gets_word_sums = word_sums_wanted(buffer, length);
    taken->trust = trust;
    taken->length = length;
    taken->digest = 0;
    taken->block_size = block_size_from(gets_word_sums ? DIGEST_BLOCK : OBSERVE_BLOCK, length);
    taken->has_sums = gets_word_sums && is_data;
    bool readable = gets_word_sums
                        ? word_sums_take(segment, taken)
                        : pack_digest_blocks(segment, length, taken->block_size, trust, taken->blocks);
    if (!readable)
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

/* Whether the reading is of the data that is transferred: a source's first reading, or a destination's
 * last. */
static bool is_payload_reading(const struct buffer *buffer, unsigned marks) {
    return marks & (buffer->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL);
}

NOINLINE static bool take_segments(const struct buffer *buffer, int64_t length, unsigned marks,
                                   enum trust trust, struct observation *taken) {
    bool is_data = is_payload_reading(buffer, marks);
    if (buffer->segment_count == 1) {
        struct segment segment = buffer_segment(buffer, 0);
        return take_segment(buffer, &segment, length, trust, is_data, taken);
    }
    if (buffer->segment_count > segments.capacity)
        segments.items =
            recorder_resize(segments.items, segments.capacity = buffer->segment_count, sizeof *taken);
    taken->length = buffer->size;
    taken->digest = 0;
    for (int64_t i = 0; i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        struct observation *part = &segments.items[i];
        if (!take_segment(buffer, &segment, segment_size(&segment), trust, is_data, part))
            return false;
        if (part->length > 0)
            taken->digest += buffer->side == SIDE_RECV ? digest_fold(part->digest, i, buffer->fold_rank)
                                                       : digest_fold(part->digest, buffer->fold_rank, i);
    }
    return true;
}

struct reading {
    const struct buffer *buffer;
    int64_t length;
    unsigned marks;
    struct observation *taken;
};

static void take_guarded(void *context) {
    const struct reading *reading = context;
    take_segments(reading->buffer, reading->length, reading->marks, TRUST_CHECKED, reading->taken);
}

/* Reads a contiguous buffer in place, under the fault handler. A safe copy would take longer than the
 * digest itself, and probing each page a good part of that. */
NOINLINE static bool take_in_place(const struct buffer *buffer, int64_t length, unsigned marks,
                                   enum trust trust, struct observation *taken) {
    bool must_copy = IS_SANITIZED && trust == TRUST_NONE;
    if (must_copy || !fault_handler_read(buffer->run, length, take_guarded,
                                         &(struct reading){buffer, length, marks, taken}))
        return take_segments(buffer, length, marks, trust, taken);
    taken->trust = trust;
    return true;
}

bool observe_take(const struct buffer *buffer, int64_t length, unsigned marks, enum trust trust,
                  struct observation *taken) {
    if (buffer->run && length > MEMORY_PAGE / 2)
        return take_in_place(buffer, length, marks, trust, taken);
    if (!buffer->run || word_sums_wanted(buffer, length))
        return take_segments(buffer, length, marks, trust, taken);
    const void *bytes = memory_view_on_host(buffer->run, length, trust);
    if (!bytes)
        return false;
    taken->trust = trust;
    taken->length = length;
    taken->block_size = OBSERVE_BLOCK;
    taken->has_sums = false;
    taken->digest = taken->blocks[0] = digest_bytes(bytes, length, 0);
    return true;
}

void observe_aligned_bounds(int64_t size, int64_t target_offset, int64_t bounds[3]) {
    bounds[0] = -target_offset & (DIGEST_BLOCK - 1);
    bounds[1] = bounds[0] + (MAX(size - bounds[0], 0) & -DIGEST_BLOCK);
    bounds[2] = size;
}

/* Writes the digest of each block of a long payload, so that the checker can locate a difference. */
NOINLINE static void write_blocks(struct journal_snapshot block, const struct observation *taken) {
    int64_t size = observe_block_size(taken->length);
    for (block.offset = 0; taken->length > size && block.offset < taken->length; block.offset += size) {
        block.length = MIN(taken->length - block.offset, size);
        block.digest = 0;
        for (int64_t at = block.offset; at < block.offset + block.length; at += taken->block_size)
            block.digest += taken->blocks[at / taken->block_size];
        evidence_write(&block);
    }
}

bool observe_write_segment(const struct buffer *buffer, int64_t index, struct segment segment,
                           const struct observation *taken, unsigned marks, enum budget_kind budget) {
    struct journal_snapshot snapshot = observe_snapshot_of(buffer, PART_PAYLOAD, marks);
    snapshot.segment = index;
    snapshot.length = taken->length;
    snapshot.digest = taken->digest;
    bool kept = evidence_keep(&snapshot, &segment, 0, taken->trust, budget);
    evidence_write(&snapshot);
    bool has_blocks = taken->length > OBSERVE_BLOCK, needs_sums = !kept && taken->has_sums;
    if (!has_blocks && !needs_sums)
        return kept;
    struct journal_snapshot part = observe_snapshot_of(buffer, PART_BLOCK, marks);
    part.segment = index;
    write_blocks(part, taken);
    if (needs_sums)
        word_sums_write(buffer, taken, part);
    return kept;
}

static void write_only_segment(const struct buffer *buffer, const struct observation *taken, unsigned marks,
                               enum budget_kind budget) {
    bool is_reduced = is_payload_reading(buffer, marks) && buffer->sampling.wanted;
    if (is_reduced && (buffer->size <= REDUCTION_KEPT_WHOLE || reduction_afford_whole(buffer)))
        budget = BUDGET_SAMPLES;
    bool kept = observe_write_segment(buffer, 0, buffer_segment(buffer, 0), taken, marks, budget);
    if (!is_payload_reading(buffer, marks))
        return;
    if (is_reduced && !kept)
        reduction_write_evidence(buffer, marks);
    if (buffer->target_offset >= 0 && (!kept || recorder.level != LEVEL_FULL))
        access_write_aligned(buffer, marks);
    if (budget == BUDGET_RMA && !kept)
        access_write_sketch(buffer, marks);
}

NOINLINE static void write_segments(const struct buffer *buffer, const struct observation *taken,
                                    unsigned marks, enum budget_kind budget) {
    if (buffer->segment_count <= MAX_UNFOLDED || buffer->fold_rank == NO_PEER ||
        evidence_keeps_bytes(budget)) {
        for (int64_t i = 0; i < buffer->segment_count; i++)
            if (segments.items[i].length > 0)
                observe_write_segment(buffer, i, buffer_segment(buffer, i), &segments.items[i], marks,
                                      budget);
    } else {
        struct journal_snapshot folded = observe_snapshot_of(buffer, PART_FOLDED, marks);
        folded.length = taken->length;
        folded.digest = taken->digest;
        evidence_write(&folded);
    }
}

void observe_write(const struct buffer *buffer, const struct observation *taken, unsigned marks,
                   enum budget_kind budget) {
    if (buffer_is_unsettled(buffer))
        marks |= MARK_UNSETTLED;
    if (buffer->segment_count == 1)
        write_only_segment(buffer, taken, marks, budget);
    else
        write_segments(buffer, taken, marks, budget);
}

bool observe_payload(const struct buffer *buffer, int64_t length, unsigned marks, enum budget_kind budget,
                     enum trust trust, uint64_t *digest) {
    struct observation taken;
    if (!observe_take(buffer, length, marks, trust, &taken))
        return false;
    observe_write(buffer, &taken, marks, budget);
    *digest = taken.digest;
    return true;
}

NOINLINE bool observe_again(const struct buffer *buffer, unsigned marks, enum budget_kind budget,
                            enum trust trust, uint64_t *digest) {
    return observe_payload(buffer, buffer->size, marks, budget, trust, digest);
}

NOINLINE bool observe_digest(const struct buffer *buffer, enum trust trust, uint64_t *digest) {
    struct observation taken;
    if (!observe_take(buffer, buffer->size, 0, trust, &taken))
        return false;
    *digest = taken.digest;
    return true;
}

COLD void observe_unreadable(const struct buffer *buffer, unsigned marks) {
    struct journal_snapshot snapshot = observe_snapshot_of(buffer, PART_PAYLOAD, marks | MARK_UNREADABLE);
    evidence_write(&snapshot);
}

/* Writes a snapshot of the first `length` bytes of a segment, after moving the segment by `offset` bytes. */
NOINLINE static void write_context(const struct buffer *buffer, enum part part, struct segment segment,
                                   int64_t offset, int64_t length) {
    struct journal_snapshot snapshot =
        observe_snapshot_of(buffer, part, buffer->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL);
    snapshot.offset = offset;
    snapshot.length = length;
    segment.address += offset;
    /* Only PART_HEAD lies within the payload, and so is known to be mapped. */
    enum trust trust = part == PART_HEAD ? TRUST_IN_USE : TRUST_NONE;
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

/* Writes the payload's own head. The payload has just been read, so the memory is known to be mapped. */
static void write_own_head(const struct buffer *buffer) {
    const void *bytes = buffer->run ? memory_view_on_host(buffer->run, HEAD_SIZE, TRUST_IN_USE) : NULL;
    if (!bytes || evidence_can_keep(BUDGET_CONTEXT, 0))
        return write_context(buffer, PART_HEAD, buffer->first, 0, HEAD_SIZE);
    struct journal_snapshot head =
        observe_snapshot_of(buffer, PART_HEAD, buffer->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL);
    head.length = HEAD_SIZE;
    head.digest = digest_bytes(bytes, HEAD_SIZE, 0);
    evidence_write(&head);
}

bool observe_has_offset(const struct buffer *buffer) {
    if (buffer->segment_count != 1 || buffer->listed)
        return false;
    const struct allocation *allocation = buffer->run ? allocation_known(buffer->run) : NULL;
    return !buffer->run || buffer->run != buffer->first.address || allocation;
}

/* Writes the heads at the addresses that a library would use if it lost an offset or ignored the datatype. */
NOINLINE static void write_other_heads(const struct buffer *buffer, int64_t size) {
    const struct segment *segment = &buffer->first;
    int64_t length = MIN(size, HEAD_SIZE);
    uintptr_t low = buffer->run ?: segment_low(segment);
    const struct allocation *allocation = allocation_known(low);
    if (allocation && allocation->start != low)
        write_context(buffer, PART_HEAD_AT_BASE, *segment, allocation->start - low, length);
    if (segment->address != low && segment->address != 0)
        write_context(buffer, PART_HEAD_AT_ARGUMENT, *segment, segment->address - low, length);
    if (!buffer->run && !segment_is_dense(segment) && !segment->type->padded) {
        uintptr_t first;
        pack_walk(segment, 0, 1, note_first_address, &first);
        write_context(buffer, PART_HEAD_FLAT, observe_flat_bytes(first, length), 0, length);
    }
}

static void write_heads(const struct buffer *buffer, int64_t size) {
    if (size > HEAD_SIZE && buffer->segment_count == 1 && !buffer->listed)
        write_own_head(buffer);
    if (buffer->has_offset)
        write_other_heads(buffer, size);
}

NOINLINE static void write_guard_bytes(const struct buffer *buffer) {
    const struct segment *segment = &buffer->first;
    uintptr_t low = segment_low(segment), high = segment_high(segment);
    int64_t before = MIN(low % MEMORY_PAGE, HEAD_SIZE), after = MIN(-high % MEMORY_PAGE, HEAD_SIZE);
    write_context(buffer, PART_NEARBY, observe_flat_bytes(segment->address, before),
                  low - before - segment->address, before);
    write_context(buffer, PART_NEARBY, observe_flat_bytes(segment->address, after), high - segment->address,
                  after);
}

void observe_source_context(const struct buffer *buffer, bool new_site) {
    if (buffer->side == SIDE_SEND)
        write_heads(buffer, buffer->size);
    if (!new_site || !evidence_keeps_bytes(BUDGET_CONTEXT))
        return;
    if (buffer->segment_count == 1 && !buffer->listed && buffer->side == SIDE_SEND)
        write_guard_bytes(buffer);
}

void observe_destination_context(const struct buffer *buffer, int64_t received) {
    if (received > 0)
        write_heads(buffer, received);
}
