// Faults injected into a SHMEM's stream-ordered calls. Each is made of the healthy calls alone, so the same
// code serves inside the rocSHMEM stand-in and on top of the real NVSHMEM.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

namespace faults {

inline bool chosen(const char *name) {
    const char *fault = getenv("FAULTY");
    return fault && strcmp(fault, name) == 0;
}

inline bool active(const char *name, int pe) {
    const char *only = getenv("FAULTY_RANK");
    return chosen(name) && (!only || atoi(only) == pe);
}

// Healthy has the library's calls as static functions, with base_of for the start of a symmetric object.
template <class Healthy> class Faulty {
    using Stream = typename Healthy::Stream;
    using Team = typename Healthy::Team;

    struct Put {
        void *dest;
        const void *source;
        size_t bytes;
        int pe;
    };
    static inline std::mutex lock;
    static inline std::vector<Put> held;

    static bool on(const char *name) { return active(name, Healthy::my_pe()); }

    static void hold(Put put) {
        std::lock_guard guard(lock);
        held.push_back(put);
    }

    static Put damage(Put put) {
        if (on("put-to-base"))
            put.dest = Healthy::base_of(put.dest);
        if (on("put-from-base"))
            put.source = Healthy::base_of(put.source);
        if (on("short-put") && put.bytes > 8)
            put.bytes -= 8;
        return put;
    }

  public:
    static void put(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
        Put put = damage({dest, source, bytes, pe});
        if (on("early-quiet"))
            hold(put);
        else if (!on("put-lost"))
            Healthy::put(put.dest, put.source, put.bytes, pe, stream);
    }

    static void put_signal(void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t signal,
                           int operation, int pe, Stream stream) {
        Put put = damage({dest, source, bytes, pe});
        if (!on("signal-before-data"))
            return Healthy::put_signal(put.dest, put.source, put.bytes, word, signal, operation, pe, stream);
        hold(put);
        Healthy::signal(word, signal, operation, pe, stream);
    }

    static void get(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
        Healthy::get(dest, on("get-from-base") ? Healthy::base_of(source) : source, bytes, pe, stream);
    }

    static void wait(uint64_t *word, int comparison, uint64_t value, Stream stream) {
        if (!on("early-wait"))
            Healthy::wait(word, comparison, value, stream);
    }

    // Held data lands once every PE is inside the barrier, so whoever looked earlier is sure to have missed
    // it.
    static void barrier_all(Stream stream) {
        if (chosen("early-quiet") || chosen("signal-before-data")) {
            Healthy::sync_all(stream);
            std::lock_guard guard(lock);
            for (Put put : std::exchange(held, {}))
                Healthy::put(put.dest, put.source, put.bytes, put.pe, stream);
        }
        Healthy::barrier_all(stream);
    }

    static void broadcast(Team team, void *dest, const void *source, size_t bytes, int root, Stream stream) {
        Healthy::broadcast(team, dest, source, bytes, (root + chosen("wrong-root")) % Healthy::size(team),
                           stream);
    }

    static void alltoall(Team team, void *dest, const void *source, size_t bytes, Stream stream) {
        Healthy::alltoall(team, dest, source, bytes, stream);
        if (!chosen("swap-blocks") || team != Healthy::world())
            return;
        const char *mine = static_cast<const char *>(source) + Healthy::my_pe() * bytes;
        for (int block = 0; block < 2 && on("swap-blocks"); block++)
            Healthy::get(static_cast<char *>(dest) + block * bytes, mine, bytes, 1 - block, stream);
        Healthy::sync_all(stream);
    }
};

} // namespace faults
