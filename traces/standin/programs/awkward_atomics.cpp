// Uses of the names that verbatim_atomics.h replaces, which must all go on compiling. It is not run.
#include "runtime.hpp"

#include <atomic>
#include <future>
#include <memory>

struct Pair {
    float first, second;
};

__device__ Pair atomicAdd(Pair *word, Pair value) {
    return {atomicAdd(&word->first, value.first), ::atomicAdd(&word->second, value.second)};
}

template <class T> __device__ T atomicMax(T *word, T value) { return (T)atomicMax((int *)word, (int)value); }

namespace own {
struct Counter {
    unsigned count;
    __device__ unsigned atomicInc() { return ::atomicInc(&count, 9); }
};
} // namespace own

template <int A, int B> __host__ __device__ constexpr int sum() { return A + B; }
enum Colour : int { RED, GREEN };

__global__ void kernel(Pair *pair, own::Counter *counter, int *word, unsigned long long *wide,
                       Colour *colour) {
    __shared__ int local;
    atomicAdd(pair, Pair{1, 2});
    counter->atomicInc();
    atomicMax(colour, GREEN);
    atomicMax(word, 3);
    atomicAdd(&local, sum<1, 2>());
    atomicAdd_system(wide, 1);
    atomicCAS(wide, 0, threadIdx.x);
#ifdef __HIP__
    __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
#endif
}

int main() {
    int *word;
    MUST(hipMallocManaged(&word, sizeof *word));
    std::unique_ptr<void, decltype(&hipFree)> owner(word, hipFree);
    MUST(hipFree(0));

    std::atomic<Pair> pair({1, 2});
    std::atomic<int *> pointer(word);
    std::atomic<bool> truth(false);
    std::atomic<Colour> colour(RED);
    std::atomic_flag flag = ATOMIC_FLAG_INIT;
    Pair expected = pair.exchange(pair.load());
    pair.compare_exchange_weak(expected, expected);
    pointer.fetch_add(1), truth.exchange(true), colour.store(GREEN), flag.test_and_set(), flag.clear();

    int *volatile link = word;
    __sync_val_compare_and_swap(&link, word, NULL);
    __atomic_store_n(&link, nullptr, __ATOMIC_RELEASE);
    __atomic_fetch_add(word, sum<1, 2>(), __ATOMIC_RELAXED);
    return *std::async([] { return std::make_shared<int>(0); }).get();
}
