// A library to preload, after verbatim's, that injects the faults of faults.hpp into the real NVSHMEM.
#include "faults.hpp"

#include <dlfcn.h>
#include <map>

namespace {

using Stream = void *;
using Team = int32_t;

template <class Result = void, class... Arguments> Result next(const char *name, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

std::map<const void *, size_t> objects;

struct Nvshmem {
    using Stream = ::Stream;
    using Team = ::Team;

    static int my_pe() { return next<int>("nvshmem_my_pe"); }
    static Team world() { return 0; }
    static int size(Team team) { return next<int>("nvshmem_team_n_pes", team); }

    static void *base_of(const void *pointer) {
        auto after = objects.upper_bound(pointer);
        if (after != objects.begin()) {
            auto [base, bytes] = *std::prev(after);
            if (pointer < static_cast<const char *>(base) + bytes)
                pointer = base;
        }
        return const_cast<void *>(pointer);
    }

#define FORWARD(name, symbol)                                                                                \
    template <class... Arguments> static void name(Arguments... arguments) {                                 \
        next("nvshmemx_" #symbol "_on_stream", arguments...);                                                \
    }
    FORWARD(put, putmem)
    FORWARD(get, getmem)
    FORWARD(put_signal, putmem_signal)
    FORWARD(signal, signal_op)
    FORWARD(wait, signal_wait_until)
    FORWARD(sync_all, sync_all)
    FORWARD(barrier_all, barrier_all)
    FORWARD(broadcast, broadcastmem)
    FORWARD(alltoall, alltoallmem)
};

using Faulty = faults::Faulty<Nvshmem>;

} // namespace

extern "C" {

void *nvshmem_malloc(size_t bytes) {
    void *object = next<void *>("nvshmem_malloc", bytes);
    objects[object] = bytes;
    return object;
}

void nvshmem_free(void *object) {
    objects.erase(object);
    next("nvshmem_free", object);
}

void nvshmemx_putmem_on_stream(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
    Faulty::put(dest, source, bytes, pe, stream);
}

void nvshmemx_getmem_on_stream(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
    Faulty::get(dest, source, bytes, pe, stream);
}

void nvshmemx_putmem_signal_on_stream(void *dest, const void *source, size_t bytes, uint64_t *word,
                                      uint64_t signal, int operation, int pe, Stream stream) {
    Faulty::put_signal(dest, source, bytes, word, signal, operation, pe, stream);
}

void nvshmemx_signal_wait_until_on_stream(uint64_t *word, int comparison, uint64_t value, Stream stream) {
    Faulty::wait(word, comparison, value, stream);
}

void nvshmemx_barrier_all_on_stream(Stream stream) { Faulty::barrier_all(stream); }

int nvshmemx_broadcastmem_on_stream(Team team, void *dest, const void *source, size_t bytes, int root,
                                    Stream stream) {
    Faulty::broadcast(team, dest, source, bytes, root, stream);
    return 0;
}

int nvshmemx_alltoallmem_on_stream(Team team, void *dest, const void *source, size_t bytes, Stream stream) {
    Faulty::alltoall(team, dest, source, bytes, stream);
    return 0;
}
}
