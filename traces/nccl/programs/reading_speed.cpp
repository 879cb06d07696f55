// How fast evidence is taken. With one rank and in place the library does nothing, so a recorded call takes
// the time of its readings. Each line has the call, MiB, and GB/s: of the readings, and of a kernel that only
// reads.
#include "job.hpp"

#include <algorithm>
#include <chrono>

static __global__ void only_read(const uint4 *words, size_t count, unsigned *sink) {
    unsigned sum = 0;
#pragma unroll 4
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        sum += words[i].x ^ words[i].y ^ words[i].z ^ words[i].w;
    if (sum == 1)
        *sink = sum;
}

enum { CALLS = 8, TRIALS = 7 };
static const size_t ALL = size_t(2) << 30;
static char *memory;

static void read_plainly(char *start, size_t bytes) {
    only_read<<<2048, 256, 0, stream>>>((uint4 *)start, bytes / 16, (unsigned *)memory);
}

// The calls go through different memory, so that none finds its bytes in the cache. Other work goes first, to
// let the host get ahead.
template <class Call> static double median_seconds(size_t bytes, Call call) {
    hipEvent_t before, after;
    std::vector<float> times(TRIALS);
    MUST(hipEventCreate(&before));
    MUST(hipEventCreate(&after));
    for (float &milliseconds : times) {
        read_plainly(memory, ALL);
        MUST(hipEventRecord(before, stream));
        for (size_t i = 0; i < CALLS; i++)
            call(memory + i * bytes % ALL);
        MUST(hipEventRecord(after, stream));
        MUST(hipStreamSynchronize(stream));
        MUST(hipEventElapsedTime(&milliseconds, before, after));
    }
    std::sort(times.begin(), times.end());
    return times[TRIALS / 2] / 1e3 / CALLS;
}

SCENARIO(speed) {
    MUST(hipMalloc((void **)&memory, ALL + 16));
    MUST(hipMemset(memory, 0x31, ALL + 16));
    const struct {
        const char *name;
        ncclDataType_t type;
        size_t offset;
    } sums[] = {
        {"float", ncclFloat32, 0},          {"bfloat16", ncclBfloat16, 0}, {"float16", ncclFloat16, 0},
        {"double", ncclFloat64, 0},         {"int32", ncclInt32, 0},       {"fp8", ncclFloat8e4m3, 0},
        {"unaligned_float", ncclFloat32, 4}};
    for (size_t mebibytes : {16, 64, 256, 1024}) {
        size_t bytes = mebibytes << 20;
        double plain = bytes / 1e9 / median_seconds(bytes, [=](char *start) { read_plainly(start, bytes); });
        double copy = median_seconds(
            bytes, [=](char *start) { NCCL(ncclBcast(start, bytes, ncclUint8, 0, world, stream)); });
        printf("SPEED copy %zu %.0f %.0f\n", mebibytes, 2 * bytes / 1e9 / copy, plain);
        for (auto sum : sums) {
            double both = median_seconds(bytes, [=](char *start) {
                NCCL(ncclAllReduce(start + sum.offset, start + sum.offset, bytes / size_of(sum.type),
                                   sum.type, ncclSum, world, stream));
            });
            printf("SPEED %s %zu %.0f %.0f\n", sum.name, mebibytes, 2 * bytes / 1e9 / both, plain);
        }
    }
    auto small = [](char *start) {
        NCCL(ncclAllReduce(start, start, 1, ncclFloat32, ncclSum, world, stream));
    };
    auto began = std::chrono::steady_clock::now();
    for (int i = 0; i < 100; i++)
        small(memory);
    std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - began;
    printf("SMALL %.1f us of the host, %.1f us of the stream\n", spent.count() / 100,
           1e6 * median_seconds(4, small));
}

int main(int, char **arguments) { return run_job(arguments); }
