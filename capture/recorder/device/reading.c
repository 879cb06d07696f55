/* Plans and enqueues readings. reading_snapshots.c writes their results. */
#include "reading.h"

#include "../../digest.h"
#include "../observe.h"
#include "gpu.h"

enum {
    SMALLEST_CHUNK = 16 << 10, /* a chunk is what one thread block reads */
    LONG_CHUNK = 256 << 10,
    FEW_CHUNKS = 256,
    MOST_CHUNKS = 1024,
    SMALLEST_SKETCH_SEGMENT = 4 << 10,
    MOST_SKETCH_SEGMENTS = 256,
    ALWAYS_BYTES = 256,
    SKETCH_SEEDS = 256,
};

static int64_t power_of_two_from(int64_t least) {
    return least <= 1 ? 1 : 1L << (64 - __builtin_clzl(least - 1));
}

static int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

static int64_t aligned(int64_t length) { return divide_up(length, READING_ALIGNMENT) * READING_ALIGNMENT; }

static int64_t reserve(int64_t *at, int64_t length) {
    *at += aligned(length);
    return *at - aligned(length);
}

/* Chooses the sketch for a reduction's operator and type. There is none for a product; for an average of
 * integers, whose division is not linear; or for a sum of fp8, which a few numbers can saturate. */
static void choose_method(struct reading_request *request, const struct reading *reading) {
    enum class class = reading->type->element->class;
    enum operator operator= reading->operator;
    bool is_integer = class == CLASS_SIGNED || class == CLASS_UNSIGNED;
    bool is_linear = operator== OPERATOR_SUM || operator== OPERATOR_AVG || operator== OPERATOR_PREMUL_SUM;
    bool selects = operator== OPERATOR_MAX || operator== OPERATOR_MIN;
    request->size = reading->type->size;
    request->is_signed = class == CLASS_SIGNED;
    request->seed = digest_mix(reading->seed) % SKETCH_SEEDS;
    request->flipped_bits = (request->is_signed ? 1UL << 63 : 0) ^ (operator== OPERATOR_MIN ? UINT64_MAX : 0);
    if (is_linear && class == CLASS_FLOAT)
        request->method = request->size == 2   ? READ_SUM_OF_HALVES
                          : request->size == 4 ? READ_SUM_OF_FLOATS
                                               : READ_SUM_OF_DOUBLES;
    else if (is_linear && class == CLASS_BFLOAT)
        request->method = READ_SUM_OF_BFLOATS;
    else if (operator== OPERATOR_SUM && is_integer)
        request->method = READ_SUM_OF_INTEGERS;
    else if (selects && request->size >= 4)
        request->method = is_integer ? READ_MAX_OF_INTEGERS : READ_MAX_OF_FLOATS;
}

/* Each thread block has a fixed cost. So a buffer is cut into about FEW_CHUNKS, enough to fill a GPU,
 * until those reach LONG_CHUNK; and never into more than about MOST_CHUNKS. */
static int64_t chunk_size(int64_t size) {
    int64_t of_few = MIN(power_of_two_from(divide_up(size, FEW_CHUNKS)), LONG_CHUNK);
    return MAX(MAX(of_few, power_of_two_from(divide_up(size, MOST_CHUNKS))), SMALLEST_CHUNK);
}

static struct reading_request blank_pass(uintptr_t start, int64_t length, int64_t segments) {
    int64_t chunk = chunk_size(length * segments);
    return (struct reading_request){.start = start,
                                    .length = length,
                                    .chunk = MIN(chunk, observe_block_size(length)),
                                    .digests_at = READING_UNWANTED,
                                    .sketches_at = READING_UNWANTED,
                                    .samples_at = READING_UNWANTED,
                                    .bytes_at = READING_UNWANTED};
}

/* Plans the pass that takes a reduction's sketch and samples. All ranks cut a share alike, and take the
 * same sample from it, so that the checker can compare them. */
static struct reading_request reduction_pass(struct reading *reading, int64_t *at) {
    int64_t length = reading->length / reading->shares, size = reading->type->size;
    struct reading_request pass = blank_pass(reading->start, length, reading->shares);
    pass.drawn_sample =
        digest_mix(reading->seed + 1) % (MAX(length - READING_SAMPLE_BYTES, 0) / size + 1) * size;
    pass.samples_at = reserve(at, reading->shares * READING_SAMPLES * READING_SAMPLE_BYTES);
    choose_method(&pass, reading);
    reading->sketch_segments =
        MAX(MIN(length / SMALLEST_SKETCH_SEGMENT, MOST_SKETCH_SEGMENTS / reading->all_shares), 1);
    reading->per_sketch_segment =
        size * power_of_two_from(divide_up(length / size, reading->sketch_segments));
    if (pass.method != READ_DIGESTS_ONLY) {
        pass.chunk = MIN((int64_t)pass.chunk, reading->per_sketch_segment);
        pass.sketches_at =
            reserve(at, reading->shares * divide_up(length, pass.chunk) * 3 * sizeof(uint64_t));
    }
    return pass;
}

static int64_t segments_of(const struct reading *reading, const struct reading_request *pass) {
    return reading->length * reading->segments / pass->length;
}

static void plan_passes(struct reading *reading, int64_t *at, bool keeps_bytes) {
    struct reading_request *first = &reading->passes[0];
    *first = blank_pass(reading->start, reading->length, reading->segments);
    reading->pass_count = 1;
    if (reading->operator!= OPERATOR_NONE && !reading->repeats && recorder.level >= LEVEL_AUTO) {
        /* The digests of the shares add up to that of the buffer only if each share starts a digest block.
         * Otherwise the digests need a pass of their own. */
        bool is_one_pass = reading->shares == 1 || reading->length / reading->shares % DIGEST_BLOCK == 0;
        reading->pass_count = is_one_pass ? 1 : 2;
        reading->passes[reading->pass_count - 1] = reduction_pass(reading, at);
        first->first_block_step = first->length / DIGEST_BLOCK;
    }
    for (int i = 0; i < reading->pass_count; i++)
        reading->passes[i].chunks = divide_up(reading->passes[i].length, reading->passes[i].chunk);
    first->digests_at = reserve(at, segments_of(reading, first) * first->chunks * sizeof(uint64_t));
    if (keeps_bytes)
        first->bytes_at = reserve(at, segments_of(reading, first) * aligned(first->length));
}

static bool kernel_can_read(const struct gpu *gpu, const struct pointer_facts *facts) {
    return gpu->functions[KERNEL_READ] && facts->same_on_device &&
           (facts->memory != MEMORY_DEVICE || gpu_is_at(gpu, facts->place));
}

int64_t reading_plan(struct reading *reading, struct gpu *gpu, int64_t at, int64_t most_bytes,
                     bool in_graph) {
    int64_t size = reading->length * reading->segments;
    const struct device_range *range = device_find(reading->start);
    bool is_wanted =
        recorder.level != LEVEL_NONE && size > 0 && (reading->is_factor || recorder_wants_size(size));
    reading->means = READ_BY_NOBODY;
    if (!range || !is_wanted)
        return at;
    if (kernel_can_read(gpu, &range->facts)) {
        bool is_affordable = size <= most_bytes && evidence_can_keep(BUDGET_PAYLOADS, size);
        reading->means = READ_BY_KERNEL;
        plan_passes(reading, &at, !reading->repeats && (size <= ALWAYS_BYTES || is_affordable));
    } else if (!in_graph && range->facts.memory != MEMORY_PINNED && size <= MAX(most_bytes, ALWAYS_BYTES)) {
        /* A copy out of pinned memory would make the host wait. */
        reading->means = READ_BY_COPY;
        reading->pass_count = 0;
        reading->passes[0].bytes_at = reserve(&at, size);
    }
    return at;
}

static bool launch_passes(const struct reading *reading, struct gpu *gpu, void *stream, unsigned char *record,
                          struct graph_cell *cell) {
    bool launched = gpu_is_mapped(gpu, reading->start, reading->length * reading->segments);
    for (int i = 0; launched && i < reading->pass_count; i++) {
        struct reading_request pass = reading->passes[i];
        pass.record = (uintptr_t)record;
        pass.cell = (uintptr_t)cell;
        enum gpu_kernel kernel = pass.method < READ_FIRST_RARE ? KERNEL_READ : KERNEL_READ_RARE;
        launched =
            gpu_launch(gpu, kernel, segments_of(reading, &pass) * pass.chunks, stream, (void *[]){&pass});
    }
    return launched;
}

void reading_enqueue(struct reading *reading, struct gpu *gpu, void *stream, unsigned char *record,
                     struct graph_cell *cell) {
    bool enqueued = false;
    if (reading->means == READ_BY_KERNEL)
        enqueued = launch_passes(reading, gpu, stream, record, cell);
    else if (reading->means == READ_BY_COPY)
        enqueued = gpu_copy(gpu, stream, record + reading->passes[0].bytes_at, reading->start,
                            reading->length * reading->segments);
    if (!enqueued)
        reading->means = READ_BY_NOBODY;
}
