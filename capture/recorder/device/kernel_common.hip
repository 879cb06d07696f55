/* What the recorder's kernels share, for both vendors. For HIP, this text is compiled at run time in front
 * of a kernel's own. For CUDA, "make ptx" compiles the same text ahead of time. None of it includes any
 * header.
 *
 * A group is a thread block, and reads one chunk. A block is the BLOCK bytes that the digest mixes at a
 * time. A team is the neighbouring threads, or lanes, that read one block. */
typedef unsigned long long u64;

#ifdef __NVPTX__
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define CHUNK __nvvm_read_ptx_sreg_ctaid_x()
#define BARRIER() __nvvm_bar_sync(0)
#define EXCHANGE(value, lanes) __nvvm_shfl_sync_bfly_i32(-1, value, lanes, 31)
#define SYSTEM_FENCE() __nvvm_membar_sys()
#elif !defined(THREAD) /* the tests' stand-in GPU defines its own */
#define THREAD threadIdx.x
#define CHUNK blockIdx.x
#define BARRIER() __syncthreads()
#define EXCHANGE(value, lanes) __shfl_xor((int)(value), lanes)
#define SYSTEM_FENCE() __threadfence_system()
#endif

#ifndef ON_CHIP
#define ON_CHIP __attribute__((shared))
#endif
#define ON_DEVICE __attribute__((device, always_inline)) static inline
#define GOLDEN 0x9e3779b97f4a7c15ull

enum { BLOCK = 1024, THREADS = 256 };

typedef u64 two_words __attribute__((vector_size(16)));

ON_DEVICE constexpr u64 mix(u64 x) {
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

ON_DEVICE u64 exchange_word(u64 word, int lanes) {
    return (u64)(unsigned)EXCHANGE(word >> 32, lanes) << 32 | (unsigned)EXCHANGE(word, lanes);
}

/* The sum over a team of LANES neighbouring lanes. */
template <int LANES> ON_DEVICE u64 team_sum(u64 sum) {
#pragma unroll
    for (int lanes = LANES / 2; lanes > 0; lanes /= 2)
        sum += exchange_word(sum, lanes);
    return sum;
}
