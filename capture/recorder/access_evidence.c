#include "access_evidence.h"

#include "cached_malloc.h"
#include "observe.h"
#include "pack.h"
#include "reduction_evidence.h"

/* A longer access is sketched whole only while the sketch budget is more than half full. */
enum { ALWAYS_SKETCHED = 16 << 10 };

void access_write_aligned(const struct buffer *buffer, unsigned marks) {
    int64_t bounds[3];
    observe_aligned_bounds(buffer->size, buffer->target_offset, bounds);
    for (int i = 0; i < 2; i++) {
        struct journal_snapshot aligned = observe_snapshot_of(buffer, PART_ALIGNED, marks);
        aligned.offset = buffer->target_offset + bounds[i];
        aligned.length = bounds[i + 1] - bounds[i];
        if (aligned.length > 0 && pack_digest(&buffer->first, bounds[i], aligned.length, aligned.offset,
                                              TRUST_IN_USE, &aligned.digest))
            evidence_write(&aligned);
    }
}

static void add_checksums(void *end, const void *bytes, int64_t length) {
    sketch_checksums(bytes, length, *(unsigned char **)end);
    *(unsigned char **)end += sketch_checksums_size(length);
}

void access_write_checksums(const struct buffer *buffer, int64_t start, int64_t length, unsigned marks) {
    if (length <= 0 || start % SKETCH_WORD != 0)
        return;
    struct journal_snapshot snapshot = observe_snapshot_of(buffer, PART_CHECKSUMS, marks);
    snapshot.offset = start;
    snapshot.length = length;
    unsigned char *checksums = cached_malloc(sketch_checksums_size(length)), *end = checksums;
    if (pack_read(&buffer->first, start, length, TRUST_IN_USE, add_checksums, &end))
        evidence_write_sketch(snapshot, checksums, end - checksums);
    cached_free(checksums);
}

/* The state for summing an accumulate's operand by target block. The addresses in `target` are offsets in
 * the window. */
struct summing {
    const struct segment *target;
    struct sketch_kind kind;
    const unsigned char *bytes;
    int64_t done, count, capacity;
    struct operand_sum *sums;
    bool fits; /* false once the operand is misaligned or needs too many sums */
};

static bool sum_run(struct summing *summing, int64_t offset, int64_t length) {
    if (offset < 0 || offset % summing->kind.size != 0)
        return false;
    for (int64_t part; length > 0; offset += part, length -= part, summing->bytes += part) {
        int64_t block = offset / DIGEST_BLOCK;
        bool is_new = summing->count == 0 || summing->sums[summing->count - 1].block != block;
        if (is_new && summing->count == summing->capacity)
            return false;
        if (is_new)
            summing->sums[summing->count++] = (struct operand_sum){.block = block};
        part = MIN(length, DIGEST_BLOCK - offset % DIGEST_BLOCK);
        sketch_add_to_operand(&summing->sums[summing->count - 1], summing->kind, summing->bytes, part,
                              offset % DIGEST_BLOCK);
    }
    return true;
}

static bool sum_runs(void *summing, struct runs runs, bool extended) {
    (void)extended;
    for (int64_t i = 0; i < runs.count; i++)
        if (!sum_run(summing, runs.start + i * runs.stride, runs.length))
            return false;
    return true;
}

static void add_to_sums(void *context, const void *bytes, int64_t length) {
    struct summing *summing = context;
    summing->bytes = bytes;
    summing->fits = summing->fits && pack_walk(summing->target, summing->done, length, sum_runs, summing);
    summing->done += length;
}

static void write_operand_sums(const struct buffer *buffer, unsigned marks) {
    struct summing summing = {.target = &buffer->target,
                              .kind = reduction_kind(buffer->first.type, OPERATOR_SUM),
                              .fits = segment_size(&buffer->target) >= buffer->size};
    if (summing.kind.method == SKETCH_NONE || summing.kind.size < SKETCH_WORD || !summing.fits)
        return;
    /* The sums of a sparse target may be as long as its data, but no longer. */
    summing.capacity = buffer->size / sizeof *summing.sums + 2;
    summing.sums = cached_malloc(summing.capacity * sizeof *summing.sums);
    struct journal_snapshot snapshot = observe_snapshot_of(buffer, PART_OPERAND_SUMS, marks);
    snapshot.offset = buffer->target.address;
    snapshot.length = buffer->size;
    if (pack_read(&buffer->first, 0, buffer->size, TRUST_IN_USE, add_to_sums, &summing) && summing.fits)
        evidence_write_sketch(snapshot, summing.sums, summing.count * sizeof *summing.sums);
    cached_free(summing.sums);
}

void access_write_sketch(const struct buffer *buffer, unsigned marks) {
    if (recorder.level != LEVEL_AUTO || buffer->first.type->padded)
        return;
    if (buffer->side == SIDE_SEND && buffer->operator== OPERATOR_SUM)
        return write_operand_sums(buffer, marks);
    if (buffer->size <= ALWAYS_SKETCHED || evidence_afford_sketch(sketch_checksums_size(buffer->size), false))
        return access_write_checksums(buffer, 0, buffer->size, marks);
    if (buffer->target_offset < 0)
        return;
    /* The aligned digests cover the whole blocks, so only the two ends need checksums. */
    int64_t bounds[3];
    observe_aligned_bounds(buffer->size, buffer->target_offset, bounds);
    access_write_checksums(buffer, 0, bounds[0], marks);
    access_write_checksums(buffer, bounds[1], bounds[2] - bounds[1], marks);
}
