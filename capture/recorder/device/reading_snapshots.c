/* Turns the record of a reading into snapshots. */
#include <string.h>

#include "../../sketch/vectors.h"
#include "../cached_malloc.h"
#include "../observe.h"
#include "reading.h"

/* A buffer of more segments than MOST_UNFOLDED gets one digest for all, unless its bytes were taken. */
enum { MOST_UNFOLDED = 16, MOST_SAMPLED_SHARES = 16, REDUCTION_ALWAYS_KEPT = 256 };

/* A reading with its results. */
struct taken {
    const struct reading *reading;
    const unsigned char *record;
    struct journal_snapshot blank;
};

/* A segment's bytes in the record, or NULL if they were not taken. */
static const unsigned char *bytes_of(const struct taken *taken, int64_t segment) {
    const struct reading *reading = taken->reading;
    int64_t at = reading->passes[0].bytes_at,
            padding = reading->means == READ_BY_KERNEL ? -reading->length & (READING_ALIGNMENT - 1) : 0;
    return at == READING_UNWANTED ? NULL : taken->record + at + segment * (reading->length + padding);
}

/* Whether the record has a digest for each block of the payload. It has none if the kernel read shares,
 * since chunks start again with each share. */
static bool has_blocks(const struct reading *reading) {
    return reading->means == READ_BY_COPY || (int64_t)reading->passes[0].length == reading->length;
}

static uint64_t digest_of(const struct taken *taken, int64_t segment, int64_t start, int64_t length) {
    const struct reading *reading = taken->reading;
    const struct reading_request *pass = &reading->passes[0];
    if (reading->means == READ_BY_COPY)
        return digest_bytes(bytes_of(taken, segment) + start, length, start);
    const uint64_t *digests = (const uint64_t *)(taken->record + pass->digests_at) + segment * pass->chunks;
    int64_t end = has_blocks(reading) ? (start + length + pass->chunk - 1) / pass->chunk
                                      : reading->shares * pass->chunks;
    uint64_t digest = 0;
    for (int64_t i = start / pass->chunk; i < end; i++)
        digest += digests[i];
    return digest;
}

static uint64_t folded_digest(const struct taken *taken) {
    const struct reading *reading = taken->reading;
    uint64_t sum = 0;
    for (int64_t i = 0; i < reading->segments; i++) {
        uint64_t digest = digest_of(taken, i, 0, reading->length);
        sum += reading->side == SIDE_RECV ? digest_fold(digest, i, reading->fold_rank)
                                          : digest_fold(digest, reading->fold_rank, i);
    }
    return sum;
}

static enum budget_kind budget_of(const struct reading *reading) {
    if (reading->is_factor)
        return BUDGET_WORDS;
    return reading->operator!= OPERATOR_NONE && reading->length <= REDUCTION_ALWAYS_KEPT ? BUDGET_SAMPLES
                                                                                         : BUDGET_PAYLOADS;
}

/* Writes the snapshot of a segment and those of its blocks. Returns whether its bytes were kept. */
static bool write_segment(const struct taken *taken, int64_t segment) {
    const struct reading *reading = taken->reading;
    struct journal_snapshot snapshot = taken->blank;
    snapshot.segment = reading->first_segment + segment;
    struct journal_snapshot block = snapshot;
    snapshot.length = reading->length;
    snapshot.digest = digest_of(taken, segment, 0, reading->length);
    struct segment copy = observe_flat_bytes((uintptr_t)bytes_of(taken, segment), reading->length);
    bool kept = copy.address && evidence_keep(&snapshot, &copy, 0, TRUST_IN_USE, budget_of(reading));
    evidence_write(&snapshot);

    int64_t size = observe_block_size(reading->length);
    block.part = PART_BLOCK;
    for (; has_blocks(reading) && reading->length > size && block.offset < reading->length;
         block.offset += size) {
        block.length = MIN(reading->length - block.offset, size);
        block.digest = digest_of(taken, segment, block.offset, block.length);
        evidence_write(&block);
    }
    return kept;
}

static void write_samples(const struct taken *taken, const struct reading_request *pass) {
    const struct reading *reading = taken->reading;
    int64_t length = MIN(pass->length, READING_SAMPLE_BYTES),
            spacing = (reading->shares - 1) / MOST_SAMPLED_SHARES + 1;
    int64_t offsets[READING_SAMPLES] = {0, pass->drawn_sample, pass->length - length};
    for (int64_t share = reading->seed % spacing; share < reading->shares; share += spacing)
        for (int i = 0; i < READING_SAMPLES; i++) {
            const unsigned char *bytes =
                taken->record + pass->samples_at + (share * READING_SAMPLES + i) * READING_SAMPLE_BYTES;
            struct journal_snapshot sample = taken->blank;
            sample.part = PART_SAMPLE;
            sample.offset = share * pass->length + offsets[i];
            sample.length = length;
            sample.digest = digest_bytes(bytes, length, 0);
            sample.data = evidence_keep_copy(bytes, length, BUDGET_SAMPLES);
            evidence_write(&sample);
        }
}

static uint64_t sum_of_doubles(uint64_t a, uint64_t b) {
    union {
        uint64_t bits;
        double value;
    } x = {a}, y = {b};
    x.value += y.value;
    return x.bits;
}

/* Combines the sketches of two chunks, as `merged` does in reading_kernel.hip. */
static void merge(const struct reading_request *pass, uint64_t *into, const uint64_t *from) {
    if (pass->method >= READ_MAX_OF_INTEGERS) {
        into[0] = MAX(into[0], from[0]);
        into[1] |= from[1];
        return;
    }
    bool are_integers = pass->method == READ_SUM_OF_INTEGERS;
    for (int i = 0; i < 2; i++)
        into[i] = are_integers ? into[i] + from[i] : sum_of_doubles(into[i], from[i]);
    into[2] = are_integers && pass->size > 2 ? into[2] + from[2] : MAX(into[2], from[2]);
}

static void write_sketch(const struct taken *taken, const struct reading_request *pass) {
    const struct reading *reading = taken->reading;
    const struct sketch_segment *partials =
        (const struct sketch_segment *)(taken->record + pass->sketches_at);
    int64_t count = reading->shares * reading->sketch_segments,
            per_segment = reading->per_sketch_segment / pass->chunk;
    struct sketch_segment *segments = cached_calloc(count, sizeof *segments);
    uint64_t float_state = float_state_enter(false);
    for (int64_t share = 0; share < reading->shares; share++)
        for (uint64_t chunk = 0; chunk < pass->chunks; chunk++)
            merge(pass, segments[share * reading->sketch_segments + chunk / per_segment].words,
                  (partials++)->words);
    float_state_leave(float_state);
    struct journal_snapshot snapshot = taken->blank;
    snapshot.part = PART_REDUCTION;
    snapshot.offset = pass->seed;
    snapshot.length = reading->length;
    evidence_write_sketch(snapshot, segments, count * sizeof *segments);
    cached_free(segments);
}

static unsigned marks_of(const struct reading *reading) {
    /* If a source has changed, work on another stream may have done that just as well as the library. */
    if (reading->repeats)
        return MARK_WATCHED | MARK_CONTESTED;
    return reading->side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL;
}

void reading_write(struct reading *reading, const unsigned char *record, int64_t owner) {
    reading->has_digest = record && reading->means != READ_BY_NOBODY;
    if (!reading->has_digest)
        return;
    struct taken taken = {
        reading,
        record,
        {.owner = owner, .side = reading->side, .marks = marks_of(reading), .data = NO_DATA}};
    reading->digest = folded_digest(&taken);
    /* A repeated reading is written only if the buffer has changed. */
    const struct reading *earlier = reading->repeats;
    if (earlier && (!earlier->has_digest || earlier->digest == reading->digest))
        return;
    if (reading->segments > MOST_UNFOLDED && !bytes_of(&taken, 0)) {
        struct journal_snapshot folded = taken.blank;
        folded.part = PART_FOLDED;
        folded.length = reading->length * reading->segments;
        folded.digest = reading->digest;
        evidence_write(&folded);
        return;
    }
    bool kept = true;
    for (int64_t segment = 0; segment < reading->segments; segment++)
        kept &= write_segment(&taken, segment);
    if (kept || reading->means != READ_BY_KERNEL)
        return;
    const struct reading_request *pass = &reading->passes[reading->pass_count - 1];
    if (pass->samples_at != READING_UNWANTED)
        write_samples(&taken, pass);
    if (pass->sketches_at != READING_UNWANTED)
        write_sketch(&taken, pass);
}
