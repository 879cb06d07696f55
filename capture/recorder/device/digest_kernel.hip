/* Computes the digest of ../../digest.c on the GPU. It is compiled after kernel_common.hip. */

/* A team of LANES threads digests one block. In each step it reads a cache line, two words for each lane. */
enum { LANES = 8, TEAMS = THREADS / LANES, STEPS = BLOCK / (16 * LANES) };

ON_DEVICE u64 lane_sum(const char *block, unsigned length, unsigned lane, const u64 *keys) {
    u64 sum = 0;
    if (length == BLOCK && (u64)block % 16 == 0) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            two_words words = ((const two_words *)block)[step * LANES + lane];
            sum += term(words[0], keys[2 * step]) + term(words[1], keys[2 * step + 1]);
        }
        return sum;
    }
#pragma unroll 1
    for (unsigned at = 8 * lane; at < length; at += 8 * LANES)
        sum += term(loose_word(block + at, length - at < 8 ? length - at : 8), mix((at / 8 + 1) * GOLDEN));
    return sum;
}

/* Each group of THREADS threads digests one chunk. The first byte begins block `first_block` of its
 * payload. Either output may be null. */
extern "C" __attribute__((global)) void verbatim_digest(const char *bytes, u64 length, u64 first_block,
                                                        u64 chunk_size, u64 *chunk_digests,
                                                        u64 *block_digests) {
    ON_CHIP u64 team_digests[TEAMS];
    unsigned lane = THREAD % LANES, team = THREAD / LANES;
    u64 keys[2 * STEPS];
#pragma unroll
    for (int i = 0; i < 2 * STEPS; i++)
        keys[i] = mix((i / 2 * 2 * LANES + 2 * lane + i % 2 + 1) * GOLDEN);

    u64 start = CHUNK * chunk_size, end = length - start < chunk_size ? length : start + chunk_size;
    u64 digest = 0;
    for (u64 round = start; round < end; round += TEAMS * BLOCK) {
        u64 at = round + team * BLOCK;
        unsigned size = at >= end ? 0 : end - at < BLOCK ? end - at : BLOCK;
        u64 block = mix(team_sum<LANES>(lane_sum(bytes + at, size, lane, keys)) + (first_block + at / BLOCK + 1) * GOLDEN);
        digest += size ? block : 0;
        if (block_digests && size && lane == 0)
            block_digests[at / BLOCK] = block;
    }
    if (lane == 0)
        team_digests[team] = digest;
    BARRIER();
    if (THREAD == 0 && chunk_digests) {
        for (int other = 1; other < TEAMS; other++)
            digest += team_digests[other];
        chunk_digests[CHUNK] = digest;
    }
}
