#include "reduction_evidence.h"

#include <string.h>

#include "access_evidence.h"
#include "cached_malloc.h"
#include "observe.h"
#include "pack.h"

enum {
    SAMPLE_ELEMENTS = 16,
    MAX_SAMPLED_SHARES = 16,
    BYTES_PER_SEGMENT = 2048,
    MAX_SEGMENTS = 128,
    LONGEST_COMPARED = 16 << 20, /* bytes of an operand that are copied */
    LONGEST_FROM_GPU = 16 << 20, /* bytes that are fetched, since the host does the sketching */
};

static enum sketch_method method_for(enum operator operator, bool is_float) {
    switch (operator) {
    case OPERATOR_SUM:
        return is_float ? SKETCH_FLOAT_SUM : SKETCH_SUM;
    case OPERATOR_MAX:
    case OPERATOR_MIN:
        return SKETCH_MAX;
    case OPERATOR_LAND:
    case OPERATOR_LOR:
        return is_float ? SKETCH_NONE : SKETCH_MAX;
    case OPERATOR_BAND:
    case OPERATOR_BOR:
        return is_float ? SKETCH_NONE : SKETCH_OR;
    case OPERATOR_BXOR:
    case OPERATOR_LXOR:
        return is_float ? SKETCH_NONE : SKETCH_XOR;
    default:
        return SKETCH_NONE;
    }
}

struct sketch_kind reduction_kind(const struct layout *type, enum operator operator) {
    const struct element *element = type ? type->element : NULL;
    if (!element)
        return (struct sketch_kind){SKETCH_NONE};
    bool is_float = element->class == CLASS_FLOAT;
    bool is_complex_sum = element->shape == SHAPE_COMPLEX && operator== OPERATOR_SUM;
    struct sketch_kind kind = {
        .method = method_for(operator, is_float),
        .size = is_complex_sum ? type->unit / 2 : type->unit,
        .is_float = is_float,
        .takes_truths = operator== OPERATOR_LAND || operator== OPERATOR_LOR || operator== OPERATOR_LXOR,
        .complements = operator== OPERATOR_MIN || operator== OPERATOR_LAND || operator== OPERATOR_BAND,
    };
    /* Libraries accept characters and bytes as an extension, and disagree on their sign. */
    bool has_no_sign = element->class == CLASS_TEXT || element->class == CLASS_BYTES;
    kind.is_signed = !is_float && element->class != CLASS_UNSIGNED && !kind.takes_truths;
    bool is_integer = element->class == CLASS_SIGNED || element->class == CLASS_UNSIGNED ||
                      element->class == CLASS_LOGICAL || (has_no_sign && kind.method != SKETCH_MAX);
    bool fits_a_word = kind.size <= 8 && (is_float ? kind.size >= 4 : is_integer);
    if (!fits_a_word || (element->shape != SHAPE_SCALAR && !is_complex_sum))
        kind.method = SKETCH_NONE;
    return kind;
}

static bool can_be_sketched(const struct buffer *buffer) {
    return recorder.level == LEVEL_AUTO && buffer->size > REDUCTION_KEPT_WHOLE &&
           (buffer->memory < MEMORY_MANAGED || buffer->size <= LONGEST_FROM_GPU);
}

static void append(void *end, const void *bytes, int64_t length) {
    *(unsigned char **)end = mempcpy(*(unsigned char **)end, bytes, length);
}

void reduction_keep_operand(const struct buffer *source, struct buffer *destination) {
    struct sampling *sampling = &destination->sampling;
    enum sketch_method method = reduction_kind(source->first.type, source->operator).method;
    bool selects = method == SKETCH_MAX || method == SKETCH_OR;
    cached_free(sampling->operand);
    sampling->operand = NULL;
    if (!selects || !source->seen.known || !can_be_sketched(source) || source->size > LONGEST_COMPARED)
        return;
    unsigned char *copy = cached_malloc(source->size), *end = copy;
    if (source->size == destination->size &&
        pack_read(&source->first, 0, source->size, TRUST_IN_USE, append, &end))
        sampling->operand = copy;
    else
        cached_free(copy);
}

/* The part of a buffer that one rank gets: all of it, unless it is the source of a reduce-scatter. */
struct share {
    int64_t number, start, length;
};

static int64_t shares_in(const struct buffer *buffer) {
    return buffer->sampling.share_starts ? buffer->sampling.share_count : 1;
}

static struct share share_of(const struct buffer *buffer, int64_t index) {
    const int64_t *starts = buffer->sampling.share_starts;
    int64_t item = buffer->first.type->size;
    if (!starts)
        return (struct share){buffer->sampling.share, 0, buffer->size};
    return (struct share){index, starts[index] * item, (starts[index + 1] - starts[index]) * item};
}

/* Keeps a few consecutive elements of a share. All ranks have the same seed, and so choose the same
 * elements. */
static void write_sample(const struct buffer *buffer, struct share share, unsigned marks) {
    const struct sampling *sampling = &buffer->sampling;
    int64_t unit = buffer->first.type->unit, elements = share.length / unit;
    uint64_t spacing = (sampling->share_count + MAX_SAMPLED_SHARES - 1) / MAX_SAMPLED_SHARES;
    if (elements == 0 || (spacing > 1 && share.number % spacing != sampling->seed % spacing))
        return;
    int64_t count = MIN(elements, SAMPLE_ELEMENTS);
    /* The start may fall outside the share and is then clamped, so that the first and last elements are
     * sampled often enough. */
    int64_t first = (int64_t)(digest_mix(sampling->seed) % (elements + count - 1)) - (count - 1);
    struct journal_snapshot sample = observe_snapshot_of(buffer, PART_SAMPLE, marks);
    sample.offset = share.start + MIN(MAX(first, 0), elements - count) * unit;
    sample.length = count * unit;
    if (pack_digest(&buffer->first, sample.offset, sample.length, 0, TRUST_IN_USE, &sample.digest) &&
        evidence_keep(&sample, &buffer->first, sample.offset, TRUST_IN_USE, BUDGET_SAMPLES))
        evidence_write(&sample);
}

static void add_to_sketch(void *sketch, const void *bytes, int64_t length) {
    sketch_add_to_reduction(sketch, bytes, length);
}

/* Returns into how many sketch segments a share is divided. All ranks get the same number, since they
 * agree on the size of an operand. */
static int64_t segments_of_a_share(const struct buffer *buffer) {
    const struct sampling *sampling = &buffer->sampling;
    int64_t operand = sampling->share_count ? sampling->items * buffer->first.type->size : buffer->size;
    return MAX(MIN(operand / BYTES_PER_SEGMENT, MAX_SEGMENTS) / MAX(sampling->share_count, 1), 1);
}

static void write_sketch(const struct buffer *buffer, struct sketch_kind kind, unsigned marks) {
    int64_t segments = segments_of_a_share(buffer), count = segments * shares_in(buffer);
    int64_t equal_size = buffer->sampling.operand ? (buffer->size / kind.size + 7) / 8 : 0;
    struct sketch_segment *all = cached_calloc(count * sizeof *all + equal_size, 1);
    struct reduction_sketch sketch = {.kind = kind,
                                      .seed = digest_mix(buffer->sampling.seed) % 256,
                                      .operand = buffer->sampling.operand,
                                      .equal = (unsigned char *)(all + count)};
    bool readable = true;
    for (int64_t i = 0; readable && i < shares_in(buffer); i++) {
        struct share share = share_of(buffer, i);
        sketch.segments = all + i * segments;
        sketch.added = 0;
        for (sketch.per_segment = 1; sketch.per_segment * segments * kind.size < share.length;)
            sketch.per_segment *= 2;
        readable = pack_read(&buffer->first, share.start, share.length, TRUST_IN_USE, add_to_sketch, &sketch);
    }
    struct journal_snapshot snapshot = observe_snapshot_of(buffer, PART_REDUCTION, marks);
    snapshot.offset = sketch.seed;
    snapshot.length = buffer->size;
    if (readable)
        evidence_write_sketch(snapshot, all, count * sizeof *all);
    snapshot.part = PART_EQUAL_ELEMENTS;
    if (readable && equal_size > 0 && kind.method == SKETCH_MAX)
        evidence_write_sketch(snapshot, sketch.equal, equal_size);
    cached_free(all);
}

void reduction_write_evidence(const struct buffer *buffer, unsigned marks) {
    if (buffer->first.type->unit <= 0 || recorder.level < LEVEL_AUTO)
        return;
    for (int64_t i = 0; i < shares_in(buffer); i++)
        write_sample(buffer, share_of(buffer, i), marks);
    struct sketch_kind kind = reduction_kind(buffer->first.type, buffer->operator);
    if (kind.method == SKETCH_NONE || !can_be_sketched(buffer))
        return;
    write_sketch(buffer, kind, marks);
    /* If only one rank gets the result, the others cannot compare it with their operands. The checker then
     * does so, from checksums. */
    bool needs_checksums = buffer->sampling.has_one_receiver && kind.method == SKETCH_MAX &&
                           !kind.takes_truths && kind.size >= SKETCH_WORD;
    if (needs_checksums && evidence_afford_sketch(sketch_checksums_size(buffer->size), false))
        access_write_checksums(buffer, 0, buffer->size, marks);
}
