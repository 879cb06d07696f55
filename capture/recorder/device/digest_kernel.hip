/* The digest of ../../digest.c, for both vendors. HIP compiles this text at run time, and CUDA is
 * given digest_kernel.ptx, which "make ptx" generates from it. It includes nothing. */
typedef unsigned long long u64;

#ifdef __NVPTX__
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define CHUNK __nvvm_read_ptx_sreg_ctaid_x()
#define BARRIER() __nvvm_bar_sync(0)
#define EXCHANGE(value, lanes) __nvvm_shfl_sync_bfly_i32(-1, value, lanes, 31)
#else
#define THREAD threadIdx.x
#define CHUNK blockIdx.x
#define BARRIER() __syncthreads()
#define EXCHANGE(value, lanes) __shfl_xor((int)(value), lanes)
#endif

#define ON_DEVICE __attribute__((device, always_inline)) static inline
#define GOLDEN 0x9e3779b97f4a7c15ull

/* A team of lanes digests one block. In each step it reads a cache line, two words for each lane. */
enum { BLOCK = 1024, THREADS = 256, LANES = 8, TEAMS = THREADS / LANES, STEPS = BLOCK / (16 * LANES) };

typedef u64 two_words __attribute__((ext_vector_type(2)));

ON_DEVICE u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
    x = (x ^ x >> 27) * 0x94d049bb133111ebull;
    return x ^ x >> 31;
}

ON_DEVICE u64 term(u64 word, u64 key) {
    u64 keyed = word ^ key;
    return (u64)(unsigned)keyed * (unsigned)(keyed >> 32) + (word << 32 | word >> 32);
}

/* Reads up to 8 bytes at any address, touching only aligned words that hold some of them. */
ON_DEVICE u64 loose_word(const char *bytes, unsigned length) {
    unsigned skew = (u64)bytes % 8;
    const u64 *aligned = (const u64 *)(bytes - skew);
    u64 word = aligned[0] >> 8 * skew;
    if (skew + length > 8)
        word |= aligned[1] << (64 - 8 * skew);
    return length < 8 ? word & ((1ull << 8 * length) - 1) : word;
}

ON_DEVICE u64 lane_sum(const char *block, unsigned length, unsigned lane, const u64 *keys) {
    u64 sum = 0;
    if (length == BLOCK && (u64)block % 16 == 0) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            two_words words = ((const two_words *)block)[step * LANES + lane];
            sum += term(words.x, keys[2 * step]) + term(words.y, keys[2 * step + 1]);
        }
        return sum;
    }
#pragma unroll 1
    for (unsigned at = 8 * lane; at < length; at += 8 * LANES)
        sum += term(loose_word(block + at, length - at < 8 ? length - at : 8), mix((at / 8 + 1) * GOLDEN));
    return sum;
}

ON_DEVICE u64 team_sum(u64 sum) {
#pragma unroll
    for (int lanes = LANES / 2; lanes > 0; lanes /= 2)
        sum += (u64)(unsigned)EXCHANGE(sum >> 32, lanes) << 32 | (unsigned)EXCHANGE(sum, lanes);
    return sum;
}

/* Each group of THREADS threads digests one chunk. The first byte begins block `first_block` of its
 * payload. Either output may be null. */
extern "C" __attribute__((global)) void verbatim_digest(const char *bytes, u64 length, u64 first_block,
                                                        u64 chunk_size, u64 *chunk_digests,
                                                        u64 *block_digests) {
    __attribute__((shared)) u64 team_digests[TEAMS];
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
        u64 block = mix(team_sum(lane_sum(bytes + at, size, lane, keys)) + (first_block + at / BLOCK + 1) * GOLDEN);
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
