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
    /* If no sketch is sure to show a wrong element, an operand of up to so many bytes may be kept whole. So
     * may a longer one of a reduce-scatter, if it has only a few elements for each rank. */
    LONGEST_WHOLE = 4 << 10,
    LONGEST_WHOLE_PER_SHARE = 64,
    LONGEST_COMPARED = 16 << 20, /* bytes of an operand that are copied */
    LONGEST_FROM_GPU = 16 << 20, /* bytes that are fetched, since the host does the sketching */
};

static enum sketch_method method_for(enum operator operator, bool is_float) {
    switch (operator) {
    case OPERATOR_SUM:
        return is_float ? SKETCH_FLOAT_SUM : SKETCH_SUM;
    case OPERATOR_PROD:
        return SKETCH_PRODUCT;
    case OPERATOR_MAX:
    case OPERATOR_MIN:
    case OPERATOR_MAXLOC:
    case OPERATOR_MINLOC:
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

static bool applies_to(enum operator operator, enum shape shape) {
    if (operator== OPERATOR_MAXLOC || operator== OPERATOR_MINLOC)
        return shape == SHAPE_TWIN || shape == SHAPE_WITH_INT;
    bool is_arithmetic = operator== OPERATOR_SUM || operator== OPERATOR_PROD;
    return shape == SHAPE_SCALAR || (shape == SHAPE_COMPLEX && is_arithmetic);
}

struct sketch_kind reduction_kind(const struct layout *type, enum operator operator) {
    const struct element *element = type ? type->element : NULL;
    if (!element || !applies_to(operator, element->shape))
        return (struct sketch_kind){SKETCH_NONE};
    bool is_float = element->class == CLASS_FLOAT;
    int size = element->shape == SHAPE_SCALAR     ? type->unit
               : element->shape == SHAPE_WITH_INT ? type->unit - 4
                                                  : type->unit / 2;
    struct sketch_kind kind = {
        .method = method_for(operator, is_float),
        .size = size,
        .second_size = operator== OPERATOR_SUM ? 0 : type->unit - size,
        .second_is_float = is_float && element->shape != SHAPE_WITH_INT,
        .is_float = is_float,
        .takes_truths = operator== OPERATOR_LAND || operator== OPERATOR_LOR || operator== OPERATOR_LXOR,
        .complements = operator== OPERATOR_MIN || operator== OPERATOR_MINLOC || operator== OPERATOR_LAND ||
        operator== OPERATOR_BAND,
    };
    /* Libraries accept characters and bytes as an extension, and disagree on their sign. */
    bool has_no_sign = element->class == CLASS_TEXT || element->class == CLASS_BYTES;
    kind.is_signed = !is_float && element->class != CLASS_UNSIGNED && !kind.takes_truths;
    bool is_integer = element->class == CLASS_SIGNED || element->class == CLASS_UNSIGNED ||
                      element->class == CLASS_LOGICAL || (has_no_sign && kind.method != SKETCH_MAX);
    bool fits_a_word = kind.size <= 8 && (is_float ? kind.size >= 4 : is_integer);
    if (!fits_a_word)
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

/* A piece of PACK_PIECE bytes may end within a pair, so such numbers are read in shorter steps. */
static bool sketch_share(const struct buffer *buffer, struct share share, struct reduction_sketch *sketch) {
    int64_t spare = PACK_PIECE % sketch_stride(sketch->kind),
            step = spare ? PACK_PIECE - spare : share.length;
    for (int64_t done = 0; done < share.length; done += step)
        if (!pack_read(&buffer->first, share.start + done, MIN(share.length - done, step), TRUST_IN_USE,
                       add_to_sketch, sketch))
            return false;
    return true;
}

/* All ranks agree on the size of an operand, so what follows from it is the same on each. */
static int64_t operand_size(const struct buffer *buffer) {
    return buffer->sampling.share_count ? buffer->sampling.items * buffer->first.type->size : buffer->size;
}

static int64_t segments_of_a_share(const struct buffer *buffer) {
    int64_t in_all = MIN(operand_size(buffer) / BYTES_PER_SEGMENT, MAX_SEGMENTS);
    return MAX(in_all / MAX(buffer->sampling.share_count, 1), 1);
}

static void write_sketch(const struct buffer *buffer, struct sketch_kind kind, unsigned marks) {
    int64_t segments = segments_of_a_share(buffer), count = segments * shares_in(buffer);
    int64_t equal_size = buffer->sampling.operand ? (buffer->size / sketch_stride(kind) + 7) / 8 : 0;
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
        for (sketch.per_segment = 1; sketch.per_segment * segments * sketch_stride(kind) < share.length;)
            sketch.per_segment *= 2;
        readable = sketch_share(buffer, share, &sketch);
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

/* Whether every rank can compare the result with its own operand, as in an all-reduce. The buffer is one of
 * a transfer's, which are indexed by side. */
static bool all_ranks_compare(const struct buffer *buffer) {
    const struct buffer *destination = buffer - buffer->side + SIDE_RECV;
    return destination->sampling.includes_own_operand && !destination->sampling.has_one_receiver;
}

/* Whether the sketches are sure to show a wrong element. A product's are not, since a zero hides the other
 * factors. Nor are those of an "or", whose result need not be any rank's operand. */
static bool is_complete(const struct buffer *buffer, enum sketch_method method) {
    if (method == SKETCH_MAX)
        return all_ranks_compare(buffer);
    return method == SKETCH_FLOAT_SUM || method == SKETCH_SUM || method == SKETCH_XOR;
}

bool reduction_afford_whole(const struct buffer *buffer) {
    int64_t longest = MAX(LONGEST_WHOLE, buffer->sampling.share_count * LONGEST_WHOLE_PER_SHARE);
    if (operand_size(buffer) > longest || evidence_can_keep(buffer->budget, buffer->size))
        return false;
    return !is_complete(buffer, reduction_kind(buffer->first.type, buffer->operator).method) &&
           evidence_afford_sketch(buffer->size, false);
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
    /* If the ranks cannot compare the result with their operands, the checker does so, from checksums. */
    bool needs_checksums = kind.method == SKETCH_MAX && !all_ranks_compare(buffer) && !kind.takes_truths &&
                           kind.size >= SKETCH_WORD;
    if (needs_checksums && evidence_afford_sketch(sketch_checksums_size(buffer->size), false))
        access_write_checksums(buffer, 0, buffer->size, marks);
}
