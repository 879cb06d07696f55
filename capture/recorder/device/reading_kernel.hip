/* Reads a buffer once, for its digests, its sketch (../../sketch/reduction.c), its samples and its bytes.
 * It is compiled after kernel_common.hip and reading_request.h.
 * 1. Each group of threads takes one chunk of one segment (read_segments).
 * 2. In each round, every team of the group loads one block, adds it to its digest and its sketch, and
 *    copies it if the bytes are wanted (read_blocks).
 * 3. The teams' results are merged, and one thread stores them in the record. */

/* A team of lanes reads one block. The weights repeat every KEYS numbers, so that a lane needs only WEIGHTS of them. */
enum { LANES = 16, TEAMS = THREADS / LANES, STEPS = BLOCK / (16 * LANES), KEYS = 256, WEIGHTS = KEYS / LANES, ROUND = TEAMS * BLOCK };

#ifdef __NVPTX__
#define TWO_GROUPS_AT_ONCE __attribute__((launch_bounds(THREADS, 2)))
#else
#define TWO_GROUPS_AT_ONCE
#endif

#define IN_CLASS __attribute__((device, always_inline))
#define SIGN_BIT 0x8000000000000000ull
#define MANTISSA_BITS 0x000fffffffffffffull

/* Each thread of a group works out one key. The table is padded, so that the keys of a team's lanes lie in different banks. */
ON_DEVICE u64 &key_at(unsigned index) {
    static_assert((int)KEYS == (int)THREADS, "each thread writes one key");
    ON_CHIP u64 table[KEYS + KEYS / LANES];
    return table[index + index / LANES];
}

template <class To, class From> ON_DEVICE To bits_as(From from) { return __builtin_bit_cast(To, from); }

ON_DEVICE float float_of_half(unsigned short bits) {
#ifdef __NVPTX__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    return bits_as<_Float16>(bits);
#endif
}

ON_DEVICE u64 greater(u64 a, u64 b) { return a > b ? a : b; }

/* The three words of a sketch's segment, over some of its numbers. */
struct partial {
    u64 words[3];
};

ON_DEVICE partial of_other_lane(partial own, int lanes) {
    return {{exchange_word(own.words[0], lanes), exchange_word(own.words[1], lanes), exchange_word(own.words[2], lanes)}};
}

/* Each of the next four structures accumulates a lane's numbers for one kind of sketch. `weight` turns a
 * number's key into its weight, `total` gives the lane's result, and `merged` combines two results. */

struct no_sketch {
    enum { SIZE = 8, IS_COMMON = true };
    IN_CLASS static u64 weight(u64 key) { return key; }
    IN_CLASS void add(const reading_request &, u64, u64, bool) {}
    IN_CLASS partial total() const { return {}; }
    IN_CLASS static partial merged(partial, partial) { return {}; }
};

/* A weighted sum of floating-point numbers, the sum of their magnitudes, and their grain: the least value
 * of any number's lowest set bit. */
template <int METHOD> struct float_sum {
    enum { SIZE = METHOD == READ_SUM_OF_DOUBLES ? 8 : METHOD == READ_SUM_OF_FLOATS ? 4 : 2, IS_COMMON = true };
    double sum = 0, magnitude = 0;
    u64 grain_of_doubles = -1; /* its bits less one, so that a zero counts as the greatest */
    unsigned grain_of_floats = -1;
    float smallest_float = __builtin_nanf(""); /* its bits less one, so that a zero is a NaN, which fminf passes over */

    IN_CLASS static u64 weight(u64 key) { return (key & (SIGN_BIT | MANTISSA_BITS)) | 0x3fe0000000000000ull; }

    IN_CLASS double value_of(u64 bits) {
        if (METHOD == READ_SUM_OF_BFLOATS)
            return bits_as<float>((unsigned)bits << 16);
        if (METHOD == READ_SUM_OF_HALVES)
            return float_of_half(bits);
        if (METHOD == READ_SUM_OF_FLOATS) {
            /* A power of two gives 0 here, and is its own grain. */
            unsigned less_one = bits - 1, others = bits & (less_one | 0xff800000);
            unsigned lowest = bits_as<unsigned>(__builtin_fabsf(bits_as<float>((unsigned)bits)) - __builtin_fabsf(bits_as<float>(others))) - 1;
            grain_of_floats = lowest < grain_of_floats ? lowest : grain_of_floats;
            smallest_float = __builtin_fminf(smallest_float, __builtin_fabsf(bits_as<float>(less_one)));
            return bits_as<float>((unsigned)bits);
        }
        u64 size = bits & ~SIGN_BIT, others = size & MANTISSA_BITS ? size & (size - 1) : 0;
        u64 lowest = bits_as<u64>(bits_as<double>(size) - bits_as<double>(others)) - 1;
        grain_of_doubles = lowest < grain_of_doubles ? lowest : grain_of_doubles;
        return bits_as<double>(bits);
    }

    IN_CLASS void add(const reading_request &, u64 bits, u64 weight_bits, bool) {
        double value = value_of(bits), weight = bits_as<double>(weight_bits);
        sum = __builtin_fma(value, weight, sum);
        magnitude = __builtin_fma(__builtin_fabs(value), __builtin_fabs(weight), magnitude);
    }

    /* Sums of 16 bits are seldom exact, so the checker does not ask for their grain. */
    IN_CLASS partial total() const {
        bool smallest_is_grain = smallest_float == smallest_float && bits_as<unsigned>(smallest_float) < grain_of_floats;
        unsigned of_floats = smallest_is_grain ? bits_as<unsigned>(smallest_float) : grain_of_floats;
        u64 grain = SIZE == 8 ? grain_of_doubles + 1 : bits_as<u64>((double)bits_as<float>(of_floats + 1));
        return {{bits_as<u64>(sum), bits_as<u64>(magnitude), grain ? ~grain : 0}};
    }

    IN_CLASS static partial merged(partial a, partial b) {
        return {{bits_as<u64>(bits_as<double>(a.words[0]) + bits_as<double>(b.words[0])),
                 bits_as<u64>(bits_as<double>(a.words[1]) + bits_as<double>(b.words[1])), greater(a.words[2], b.words[2])}};
    }
};

template <int SIZE> ON_DEVICE u64 sign_extended(u64 bits) { return (long long)(bits << (64 - 8 * SIZE)) >> (64 - 8 * SIZE); }

template <int BYTES> struct integer_sum {
    enum { SIZE = BYTES, IS_COMMON = false };
    partial sums = {};

    IN_CLASS static u64 weight(u64 key) { return key; }

    IN_CLASS void add(const reading_request &request, u64 bits, u64 key, bool) {
        u64 number = request.is_signed ? sign_extended<SIZE>(bits) : bits;
        sums.words[0] += number;
        sums.words[1] += number * (unsigned)key;
        sums.words[2] = SIZE <= 2 ? greater(sums.words[2], number & SIGN_BIT ? -number : number) : sums.words[2] + number * (key >> 32);
    }

    IN_CLASS partial total() const { return sums; }

    IN_CLASS static partial merged(partial a, partial b) {
        return {{a.words[0] + b.words[0], a.words[1] + b.words[1], SIZE <= 2 ? greater(a.words[2], b.words[2]) : a.words[2] + b.words[2]}};
    }
};

template <int BYTES, bool IS_FLOAT> struct maximum {
    enum { SIZE = BYTES, IS_COMMON = false };
    u64 bound = 0;
    unsigned oddities = 0;

    IN_CLASS static u64 weight(u64 key) { return key; }

    IN_CLASS void add(const reading_request &request, u64 bits, u64, bool exists) {
        u64 number = IS_FLOAT || request.is_signed ? sign_extended<SIZE>(bits) : bits;
        if (IS_FLOAT) {
            u64 all = ~SIGN_BIT >> (64 - 8 * SIZE), smallest = SIZE == 4 ? 1 << 23 : 1ull << 52, size = bits & all;
            bool is_unordered = size > all - smallest + 1 || size - 1 < smallest - 1, is_negative_zero = bits == all + 1;
            oddities |= is_unordered | is_negative_zero << 1;
            number = (number & SIGN_BIT ? -size : size) ^ SIGN_BIT;
        }
        bound = greater(bound, exists ? number ^ request.flipped_bits : 0);
    }

    IN_CLASS partial total() const { return {{bound, oddities, 0}}; }
    IN_CLASS static partial merged(partial a, partial b) { return {{greater(a.words[0], b.words[0]), a.words[1] | b.words[1], 0}}; }
};

/* The part of a segment that one group of threads reads. */
struct chunk {
    const char *segment;
    u64 start, end, first_block;
    char *copy; /* of the segment, or null */
};

/* A lane's part of a block: sixteen bytes for each step, with zeros past the block's end. */
struct lane_words {
    two_words steps[STEPS];
    unsigned size; /* of the block */
};

ON_DEVICE unsigned offset_in_round() { return THREAD / LANES * BLOCK; }
ON_DEVICE unsigned offset_in_block(int step) { return 16 * (step * LANES + (unsigned)THREAD % LANES); }

/* The aligned words that hold a lane's part of a whole block. They are not touched until they are summed,
 * since any use would stall until the loads have finished. */
struct aligned_words {
    two_words first[STEPS];
    u64 third[STEPS];
};

/* It touches only words that hold some of the block. */
template <bool IS_ALIGNED> ON_DEVICE aligned_words load_whole_block(const char *of_lane) {
    aligned_words loaded = {};
    unsigned skew = (u64)of_lane % 8;
    const u64 *low = (const u64 *)(of_lane - skew), *high = low + (skew > 0);
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        if (IS_ALIGNED) {
            loaded.first[step] = ((const two_words *)of_lane)[step * LANES];
        } else {
            loaded.first[step] = two_words{low[2 * step * LANES], low[2 * step * LANES + 1]};
            loaded.third[step] = high[2 * step * LANES + 1];
        }
    }
    return loaded;
}

/* Extracts eight of twelve bytes, using only the 32-bit shifts that a GPU has. */
ON_DEVICE u64 shifted(unsigned low, unsigned middle, unsigned high, unsigned bytes) {
    return (u64)(unsigned)(((u64)high << 32 | middle) >> bytes % 4 * 8) << 32 | (unsigned)(((u64)middle << 32 | low) >> bytes % 4 * 8);
}

ON_DEVICE lane_words without_skew(const aligned_words &loaded, unsigned skew) {
    lane_words own = {{}, BLOCK};
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        u64 a = loaded.first[step][0], b = loaded.first[step][1], c = loaded.third[step];
        own.steps[step] = skew < 4 ? two_words{shifted(a, a >> 32, b, skew), shifted(b, b >> 32, c, skew)}
                                   : two_words{shifted(a >> 32, b, b >> 32, skew), shifted(b >> 32, c, c >> 32, skew)};
    }
    return own;
}

ON_DEVICE lane_words load_last_block(chunk chunk, u64 at) {
    lane_words own = {{}, (unsigned)(at >= chunk.end ? 0 : chunk.end - at < BLOCK ? chunk.end - at : (u64)BLOCK)};
#pragma unroll
    for (int i = 0; i < 2 * STEPS; i++) {
        unsigned offset = offset_in_block(i / 2) + 8 * (i % 2), left = own.size - offset;
        own.steps[i / 2][i % 2] = offset < own.size ? loose_word(chunk.segment + at + offset, left < 8 ? left : 8) : 0;
    }
    return own;
}

template <int SIZE> ON_DEVICE u64 number_in(two_words words, unsigned index) {
    u64 word = words[index * SIZE / 8];
    unsigned half = word >> (index * SIZE % 8 / 4 * 32);
    return SIZE == 8 ? word : half >> (index * SIZE % 4 * 8) & ~0u >> (64 - 8 * SIZE) % 32;
}

/* A lane's running digest and sketch of the blocks that its team reads. */
template <class Sketch> struct lane_sums {
    enum { PER_STEP = 16 / Sketch::SIZE };
    u64 keys[2 * STEPS], weights[WEIGHTS], block_key, digest = 0;
    Sketch sketch;

    IN_CLASS void choose_keys(const reading_request &request, chunk chunk) {
        block_key = (chunk.first_block + (chunk.start + offset_in_round()) / BLOCK + 1) * GOLDEN;
        key_at(THREAD) = mix((THREAD + 1) * GOLDEN);
        BARRIER();
#pragma unroll
        for (int i = 0; i < 2 * STEPS; i++)
            keys[i] = key_at(offset_in_block(i / 2) / 8 + i % 2);
#pragma unroll
        for (int i = 0; i < WEIGHTS; i++) {
            unsigned number = (offset_in_round() + offset_in_block(i / PER_STEP)) / Sketch::SIZE + i % PER_STEP;
            weights[i] = Sketch::weight(key_at((request.seed + number) % KEYS));
        }
    }

    IN_CLASS void add(const reading_request &request, const lane_words &own) {
        u64 terms = 0;
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            unsigned offset = offset_in_block(step);
            terms += offset < own.size ? term(own.steps[step][0], keys[2 * step]) : 0;
            terms += offset + 8 < own.size ? term(own.steps[step][1], keys[2 * step + 1]) : 0;
#pragma unroll
            for (int i = 0; i < PER_STEP; i++)
                sketch.add(request, number_in<Sketch::SIZE>(own.steps[step], i), weights[(step * PER_STEP + i) % WEIGHTS],
                           offset + i * Sketch::SIZE < own.size);
        }
        u64 of_block = mix(team_sum<LANES>(terms) + block_key);
        digest += own.size ? of_block : 0;
        block_key += TEAMS * GOLDEN;
    }
};

ON_DEVICE void keep_bytes(chunk chunk, u64 at, const lane_words &own) {
    if (__builtin_expect(!chunk.copy, true))
        return;
#pragma unroll
    for (int step = 0; step < STEPS; step++)
        if (offset_in_block(step) < own.size)
            *(two_words *)(chunk.copy + at + offset_in_block(step)) = own.steps[step];
}

/* The digest and the sketch of the bytes that a lane, a team or a group has read. */
struct result {
    u64 digest;
    partial sketch;
};

ON_DEVICE result *results_of_teams() {
    ON_CHIP result results[TEAMS];
    return results;
}

template <class Sketch> ON_DEVICE partial merged_over_team(partial own) {
#pragma unroll
    for (int lanes = LANES / 2; lanes > 0; lanes /= 2)
        own = Sketch::merged(own, of_other_lane(own, lanes));
    return own;
}

template <class Sketch> ON_DEVICE result merged_over_group(result own) {
    static_assert((int)TEAMS == (int)LANES, "each lane takes one team's");
    result *of_teams = results_of_teams();
    own.sketch = merged_over_team<Sketch>(own.sketch);
    if (THREAD % LANES == 0)
        of_teams[THREAD / LANES] = own;
    BARRIER();
    own = of_teams[THREAD % LANES];
    return {team_sum<LANES>(own.digest), merged_over_team<Sketch>(own.sketch)};
}

/* In each round every team reads one block. The next is loaded while one is summed; loading further ahead only slowed
 * that down. A loop that served both alignments would make the aligned loads wait for each other. */
template <bool IS_ALIGNED, class Sketch> ON_DEVICE void read_whole_rounds(const reading_request &request, chunk chunk, lane_sums<Sketch> &sums) {
    const unsigned skew = IS_ALIGNED ? 0 : (u64)chunk.segment % 8;
    unsigned rounds_left = (chunk.end - chunk.start) / ROUND;
    u64 at = chunk.start + offset_in_round();
    const char *of_lane = chunk.segment + at + offset_in_block(0);
    aligned_words next = {};
    if (rounds_left > 0)
        next = load_whole_block<IS_ALIGNED>(of_lane);
    sums.choose_keys(request, chunk);
#pragma unroll 1
    for (; rounds_left > 0; rounds_left--, at += ROUND) {
        lane_words own = without_skew(next, skew);
        of_lane += ROUND;
        if (rounds_left > 1)
            next = load_whole_block<IS_ALIGNED>(of_lane);
        keep_bytes(chunk, at, own);
        sums.add(request, own);
    }
}

/* The rare methods have no separate loop for aligned blocks, since the job waits while the driver compiles
 * each loop. */
template <class Sketch> ON_DEVICE result read_blocks(const reading_request &request, chunk chunk) {
    lane_sums<Sketch> sums;
    if (Sketch::IS_COMMON && (u64)chunk.segment % 16 == 0)
        read_whole_rounds<true>(request, chunk, sums);
    else
        read_whole_rounds<false>(request, chunk, sums);
    u64 rest = (chunk.end - chunk.start) % ROUND, at = chunk.end - rest + offset_in_round();
    if (rest > 0) {
        lane_words own = load_last_block(chunk, at);
        keep_bytes(chunk, at, own);
        sums.add(request, own);
    }
    return merged_over_group<Sketch>({sums.digest, sums.sketch.total()});
}

#define CASE(wanted, bytes, ...)                                                                             \
    if (request.method == wanted && request.size == bytes)                                                   \
        return read_blocks<__VA_ARGS__>(request, chunk);

ON_DEVICE result read_common_chunk(const reading_request &request, chunk chunk) {
    CASE(READ_SUM_OF_DOUBLES, 8, float_sum<READ_SUM_OF_DOUBLES>)
    CASE(READ_SUM_OF_FLOATS, 4, float_sum<READ_SUM_OF_FLOATS>)
    CASE(READ_SUM_OF_HALVES, 2, float_sum<READ_SUM_OF_HALVES>)
    CASE(READ_SUM_OF_BFLOATS, 2, float_sum<READ_SUM_OF_BFLOATS>)
    return read_blocks<no_sketch>(request, chunk);
}

ON_DEVICE result read_rare_chunk(const reading_request &request, chunk chunk) {
    CASE(READ_SUM_OF_INTEGERS, 1, integer_sum<1>)
    CASE(READ_SUM_OF_INTEGERS, 4, integer_sum<4>)
    CASE(READ_SUM_OF_INTEGERS, 8, integer_sum<8>)
    CASE(READ_MAX_OF_INTEGERS, 4, maximum<4, false>)
    CASE(READ_MAX_OF_INTEGERS, 8, maximum<8, false>)
    CASE(READ_MAX_OF_FLOATS, 4, maximum<4, true>)
    return read_blocks<maximum<8, true>>(request, chunk);
}

ON_DEVICE char *record_of(const reading_request &request) {
    return (char *)(request.record ?: ((volatile graph_cell *)request.cell)->record);
}

/* The byte of the samples that this thread takes, or null. */
ON_DEVICE const char *sampled_byte(const reading_request &request, chunk chunk) {
    unsigned sample = THREAD / READING_SAMPLE_BYTES, byte = THREAD % READING_SAMPLE_BYTES;
    u64 last = request.length > READING_SAMPLE_BYTES ? request.length - READING_SAMPLE_BYTES : 0;
    bool group_samples = chunk.start == 0 && request.samples_at != READING_UNWANTED;
    if (!group_samples || sample >= READING_SAMPLES || byte >= request.length)
        return nullptr;
    return chunk.segment + (sample == 0 ? 0 : sample == 1 ? request.drawn_sample : last) + byte;
}

template <bool IS_COMMON> ON_DEVICE void read_segments(const reading_request &request) {
    u64 index = CHUNK / (unsigned)request.chunks, start = CHUNK % (unsigned)request.chunks * request.chunk;
    chunk chunk = {(const char *)request.start + index * request.length, start,
                   request.length - start < request.chunk ? request.length : start + request.chunk,
                   index * request.first_block_step, nullptr};
    if (char *record = request.bytes_at == READING_UNWANTED ? nullptr : record_of(request))
        chunk.copy = record + request.bytes_at + index * ((request.length + READING_ALIGNMENT - 1) & -READING_ALIGNMENT);

    /* The sample is stored last, so that nothing waits for its load. */
    const char *sampled = sampled_byte(request, chunk);
    char sample = sampled ? *sampled : 0;
    result of_group = IS_COMMON ? read_common_chunk(request, chunk) : read_rare_chunk(request, chunk);
    char *record = THREAD == 0 || sampled ? record_of(request) : nullptr;
    if (!record)
        return;
    if (sampled)
        record[request.samples_at + index * READING_SAMPLES * READING_SAMPLE_BYTES + THREAD] = sample;
    if (THREAD == 0 && request.digests_at != READING_UNWANTED)
        ((u64 *)(record + request.digests_at))[CHUNK] = of_group.digest;
    if (THREAD == 0 && request.sketches_at != READING_UNWANTED)
        ((partial *)(record + request.sketches_at))[CHUNK] = of_group.sketch;
}

/* The methods from READ_FIRST_RARE on take more registers, and so have a kernel of their own. */
extern "C" __attribute__((global)) TWO_GROUPS_AT_ONCE void verbatim_read_common(reading_request request) { read_segments<true>(request); }
extern "C" __attribute__((global)) TWO_GROUPS_AT_ONCE void verbatim_read_rare(reading_request request) { read_segments<false>(request); }

ON_DEVICE graph_header *header_at(graph_ring *ring, u64 position) {
    return (graph_header *)((char *)(ring + 1) + position % GRAPH_RING_BYTES);
}

/* Reserves a record in the ring for this run of a graph; see graph_log.h. One thread runs it. The size
 * includes the header. */
extern "C" __attribute__((global)) void verbatim_claim(graph_ring *ring, graph_cell *cell, u64 size) {
    u64 position = ((volatile graph_ring *)ring)->claimed, limit = ((volatile graph_ring *)ring)->limit;
    while (position + size <= limit &&
           !__atomic_compare_exchange_n(&ring->claimed, &position, position + size, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        ;
    cell->record = position + size <= limit ? (u64)(header_at(ring, position) + 1) : 0;
    cell->position = position;
    cell->runs++;
}

/* Marks the run's record as complete, or counts a refusal if the run got none. */
extern "C" __attribute__((global)) void verbatim_seal(graph_ring *ring, graph_cell *cell) {
    graph_cell run = *cell;
    graph_header *header = header_at(ring, run.position);
    if (run.record) {
        header->cell = (u64)cell;
        header->run = run.runs;
        SYSTEM_FENCE();
        ((volatile graph_header *)header)->seal = mix(run.position + 1);
    }
    SYSTEM_FENCE();
    ((volatile graph_cell *)cell)->finished = run.runs;
    SYSTEM_FENCE();
    if (!run.record)
        __atomic_fetch_add(&ring->refusals, 1, __ATOMIC_RELAXED);
}
