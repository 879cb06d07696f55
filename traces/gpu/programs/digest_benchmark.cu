// Compares the recorder's device digest with the host's, and times it against a plain read and a copy.
// It is linked with the recorder's objects.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <vector>

extern "C" {
bool device_digest(const void *start, int64_t length, int64_t offset, int64_t piece, uint64_t *digests);
void device_refresh(void);
uint64_t digest_bytes(const void *bytes, size_t length, uint64_t offset);
}

constexpr int64_t KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30;

__global__ void scramble(uint64_t *words, int64_t count) {
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        words[i] = (i * 0x9e3779b97f4a7c15u ^ i >> 7) * 0xbf58476d1ce4e5b9u;
}

__global__ void only_read(const ulonglong2 *pairs, int64_t count, uint64_t *unlikely) {
    uint64_t sum = 0;
#pragma unroll 8
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        sum ^= pairs[i].x ^ pairs[i].y;
    if (sum == 1)
        *unlikely = sum;
}

template <class Work> static double median_us(Work work) {
    std::vector<double> times;
    for (int i = 0; i < 21; i++) {
        auto start = std::chrono::steady_clock::now();
        work();
        times.push_back(
            std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

static bool agrees(const char *device, const char *host, int64_t length, int64_t offset, int64_t piece) {
    std::vector<uint64_t> digests((length + piece - 1) / piece);
    bool same = device_digest(device, length, offset, piece, digests.data());
    for (int64_t at = 0; same && at < length; at += piece)
        same = digests[at / piece] == digest_bytes(host + at, std::min(piece, length - at), offset + at);
    if (!same)
        printf("WRONG digest of %ld bytes at %p in pieces of %ld\n", length, device, piece);
    return same;
}

int main() {
    char *device, *host;
    cudaMalloc(&device, GiB);
    cudaMallocHost(&host, GiB);
    scramble<<<1024, 256>>>((uint64_t *)device, GiB / 8);
    cudaMemcpy(host, device, GiB, cudaMemcpyDeviceToHost);

    bool right = agrees(device, host, GiB, 0, GiB / 16) && agrees(device, host, 130 * MiB + 5, 0, KiB);
    for (int skew = 0; skew <= 16; skew++)
        for (int64_t tail : {0, 1, 7, 8, 9, 1023, 1024, 33000})
            for (int64_t piece : {KiB, 64 * KiB, 8 * MiB})
                right &= agrees(device + skew, host + skew, 8 * MiB - 64 * KiB + tail, skew * KiB, piece);
    right &= agrees(device + GiB - 8 * MiB - 3, host + GiB - 8 * MiB - 3, 8 * MiB + 3, 0, 64 * KiB);
    if (right)
        puts("RIGHT");

    puts("MiB digest_us unaligned_us read_us copy_us");
    for (int64_t bytes = 8 * MiB; bytes <= GiB; bytes *= 2) {
        uint64_t digests[16];
        auto digest = [&](int skew) {
            return median_us([&] {
                device_refresh();
                device_digest(device + skew, bytes - skew, 0, bytes / 16, digests);
            });
        };
        double read = 1e9;
        for (int blocks : {1024, 4096, 16384})
            read =
                std::min(read, median_us([&] {
                             only_read<<<blocks, 256>>>((ulonglong2 *)device, bytes / 16, (uint64_t *)host);
                             cudaStreamSynchronize(0);
                         }));
        double copy = median_us([&] { cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost); });
        printf("TIME %ld %.1f %.1f %.1f %.1f\n", bytes / MiB, digest(0), digest(1), read, copy);
    }
}
