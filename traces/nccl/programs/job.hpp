// What the programs for NCCL and RCCL share. A program forks its own RANKS processes, as a plain script would
// start them:
//
//     program [--mistake] SCENARIO...
//
// Each rank prints WRONG for a copy that it sees to be wrong, and at its end RIGHT if it saw none, and a sum
// of all its results.
#pragma once

#include "../../standin/programs/runtime.hpp"

#ifdef __NVCC__
#include <nccl.h>
#define ncclAllToAll ncclAlltoAll
#else
#include <rccl/rccl.h>
#endif

#include <cstdint>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

using Bytes = std::string;

inline int rank, ranks;
inline bool mistake, is_wrong;
inline uint64_t results;
inline ncclComm_t world;
inline hipStream_t stream;
inline std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name)                                                                                       \
    static void name();                                                                                      \
    static const bool has_##name = scenarios.emplace(#name, name).second;                                    \
    static void name()

#define NCCL(call)                                                                                           \
    do {                                                                                                     \
        ncclResult_t code = (call);                                                                          \
        if (code != ncclSuccess && code != ncclInProgress) {                                                 \
            fprintf(stderr, "%s:%d: error %d\n", __FILE__, __LINE__, code);                                  \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

inline long setting(const char *variable, long otherwise) {
    return getenv(variable) ? atol(getenv(variable)) : otherwise;
}

inline size_t size_of(ncclDataType_t type) { return "\1\1\4\4\10\10\2\4\10\2\1\1"[type]; }

// Random elements. Floating-point ones lie between 1/4 and 4 or so, with either sign.
inline Bytes pattern(int key, size_t count, ncclDataType_t type = ncclUint8) {
    static const struct {
        int fraction, bias;
    } formats[] = {{10, 15}, {23, 127}, {52, 1023}, {7, 127}, {3, 7}, {2, 15}};
    std::mt19937_64 random(key);
    Bytes bytes(count * size_of(type), 0);
    for (size_t at = 0; at < bytes.size(); at += size_of(type)) {
        uint64_t bits = random();
        if (type >= ncclFloat16) {
            auto format = formats[type - ncclFloat16];
            bits = (bits >> 63 << (8 * size_of(type) - 1)) + (uint64_t(format.bias - 2) << format.fraction) +
                   bits % (4ull << format.fraction);
        }
        memcpy(&bytes[at], &bits, size_of(type));
    }
    return bytes;
}

// Device memory that starts at an offset in its allocation. It is filled on the stream, so that evidence must
// wait its turn.
struct Buffer {
    char *base, *start, *staging;
    size_t size;
    hipStream_t on;

    Buffer(const Bytes &bytes, size_t offset = 0, hipStream_t on = stream) : size(bytes.size()), on(on) {
        MUST(hipMalloc((void **)&base, offset + size + 1));
        MUST(hipHostMalloc((void **)&staging, size + 1));
        start = base + offset;
        fill(bytes);
    }
    explicit Buffer(size_t size, size_t offset = 0, hipStream_t on = stream)
        : Buffer(Bytes(size, -1), offset, on) {}
    Buffer(const Buffer &) = delete;
    ~Buffer() {
        MUST(hipFree(base));
        MUST(hipHostFree(staging));
    }

    void fill(const Bytes &bytes) {
        memcpy(staging, bytes.data(), size);
        MUST(hipMemcpyAsync(start, staging, size, hipMemcpyDefault, on));
    }

    Bytes read() const {
        MUST(hipMemcpyAsync(staging, start, size, hipMemcpyDefault, on));
        MUST(hipStreamSynchronize(on));
        Bytes bytes(staging, size);
        results = 31 * results + std::hash<Bytes>()(bytes);
        return bytes;
    }

    void expect(const char *what, const Bytes &want) const {
        if (read() == want)
            return;
        is_wrong = true;
        printf("WRONG %s of %zu bytes on rank %d\n", what, size, rank);
    }
};

// It lies in memory that all ranks share.
struct Rendezvous {
    ncclUniqueId ids[16];
    volatile int made;
};
inline Rendezvous *rendezvous;

inline ncclUniqueId shared_id() {
    static int taken;
    if (rank == 0) {
        NCCL(ncclGetUniqueId(&rendezvous->ids[taken]));
        __atomic_store_n(&rendezvous->made, taken + 1, __ATOMIC_RELEASE);
    }
    while (__atomic_load_n(&rendezvous->made, __ATOMIC_ACQUIRE) <= taken)
        usleep(1000);
    return rendezvous->ids[taken++];
}

inline void run_rank(char **names) {
    int devices;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    MUST(hipGetDeviceCount(&devices));
    // NCCL lets two ranks share a GPU if it takes them for different hosts.
    if (devices < ranks)
        setenv("NCCL_HOSTID", ("rank" + std::to_string(rank)).c_str(), true);
    MUST(hipSetDevice(rank % devices));
    MUST(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    NCCL(ncclCommInitRank(&world, ranks, shared_id(), rank));
    for (; *names; names++)
        scenarios.at (*names)();
    MUST(hipStreamSynchronize(stream));
    if (world)
        NCCL(ncclCommDestroy(world));
    printf("%sRESULTS %d %016lx\n", is_wrong ? "" : "RIGHT\n", rank, results);
}

inline int run_job(char **arguments) {
    mistake = arguments[1] && strcmp(arguments[1], "--mistake") == 0;
    ranks = setting("RANKS", 2);
    rendezvous = static_cast<Rendezvous *>(
        mmap(nullptr, sizeof *rendezvous, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    // The last starts first, so that the order of starting gives no rank away.
    for (rank = ranks - 1; rank >= 0; rank--)
        if (fork() == 0) {
            run_rank(arguments + 1 + mistake);
            return 0;
        }
    int failed = 0;
    for (int status; wait(&status) > 0;)
        failed |= status != 0;
    return failed;
}
