// Kernels and a host thread make atomics on the same memory:
//
//     shared_atomics managed|pinned SCENARIO [SIZE]
//
// It prints WRONG if an update was lost, or RIGHT. Nothing here knows of verbatim_atomics.h.
#include "runtime.hpp"

#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <unistd.h>

namespace {

constexpr int BLOCK = 32;
bool managed;
int size = 256;

template <class T> struct Shared {
    T *items;
    explicit Shared(int count = 1) {
        MUST(managed ? hipMallocManaged(&items, count * sizeof(T))
                     : hipHostMalloc(&items, count * sizeof(T)));
        memset((void *)items, 0, count * sizeof(T));
    }
    ~Shared() { MUST(managed ? hipFree(items) : hipHostFree(items)); }
    T *operator->() { return items; }
};

void expect(const char *what, long got, long want) {
    got == want ? puts("RIGHT") : printf("WRONG %s: %ld, not %ld\n", what, got, want);
}

// Each bucket is a list that anyone can push to. Nodes are numbered from 1, and taken from a pool.
constexpr int BUCKETS = 3;
struct Node {
    unsigned key, next;
};
struct Table {
    unsigned taken, finished, heads[BUCKETS];
};

__global__ void insert_on_device(Table *table, Node *nodes, int keys_each) {
    for (int turn = 0; turn < keys_each; turn++) {
        unsigned node = atomicAdd_system(&table->taken, 1u) + 1;
        unsigned key = nodes[node].key = (blockIdx.x * blockDim.x + threadIdx.x) * keys_each + turn;
        unsigned head, found = atomicOr_system(&table->heads[key % BUCKETS], 0u);
        do {
            nodes[node].next = head = found;
            __threadfence_system();
            found = atomicCAS_system(&table->heads[key % BUCKETS], head, node);
        } while (found != head);
    }
    ((volatile Table *)table)->finished = 1;
}

// The host goes on for as long as the kernel does, at a pace that leaves it keys for most of that time.
int insert_on_host(Table *table, Node *nodes, int most) {
    while (__atomic_load_n(&table->taken, __ATOMIC_RELAXED) == 0)
        ;
    int count = 0;
    for (; count < most && (count < most / 4 || !((volatile Table *)table)->finished); count++) {
        unsigned node = __sync_add_and_fetch(&table->taken, 1);
        unsigned *head = &table->heads[(nodes[node].key = count) % BUCKETS];
        unsigned next = __atomic_load_n(head, __ATOMIC_ACQUIRE);
        do
            nodes[node].next = next;
        while (!__atomic_compare_exchange_n(head, &next, node, true, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE));
#ifdef HIP_STAND_IN
        usleep(10);
#endif
    }
    return count;
}

void hash_table() {
    int keys_each = size / (2 * BLOCK), inserted = 0, listed = 0, room = 3 * size + 1;
    Shared<Table> table;
    Shared<Node> nodes(room);
    std::thread host([&] { inserted = insert_on_host(table.items, nodes.items, 2 * size); });
    hipLaunchKernelGGL(insert_on_device, 2, BLOCK, 0, 0, table.items, nodes.items, keys_each);
    MUST(hipDeviceSynchronize());
    host.join();
    for (unsigned head : table->heads)
        for (unsigned node = head; node && listed < 2 * room; node = nodes.items[node].next)
            listed++;
    expect("keys in the table", listed, inserted + 2 * BLOCK * keys_each);
}

__global__ void add_in_system(unsigned *counter) { atomicAdd_system(counter, 1u); }
__global__ void add_in_device(unsigned *counter) { atomicAdd(counter, 1u); }

void count_together(void (*kernel)(unsigned *)) {
    Shared<std::atomic<unsigned>> counter;
    hipLaunchKernelGGL(kernel, size / BLOCK, BLOCK, 0, 0, (unsigned *)counter.items);
    while (*counter.items == 0)
        ;
    for (int i = 0; i < size; i++, usleep(10))
        ++*counter.items;
    MUST(hipDeviceSynchronize());
    expect("count", *counter.items, 2 * size);
}

// The scenarios from here on store to words that they also use atomics on, as correct programs do.

void reset_between_launches() {
    Shared<unsigned> counter;
    for (unsigned start : {0, 5, 3, 5}) {
        *counter.items = start;
        hipLaunchKernelGGL(add_in_system, size / BLOCK, BLOCK, 0, 0, counter.items);
        MUST(hipDeviceSynchronize());
    }
    expect("count", *counter.items, 5 + size);
}

__global__ void set(unsigned *counter, unsigned value) { *counter = value; }

void reset_on_stream() {
    Shared<unsigned> counter;
    for (unsigned start : {0, 5, 3, 5}) {
        hipLaunchKernelGGL(set, 1, 1, 0, 0, counter.items, start);
        hipLaunchKernelGGL(add_in_system, size / BLOCK, BLOCK, 0, 0, counter.items);
    }
    MUST(hipDeviceSynchronize());
    expect("count", *counter.items, 5 + size);
}

__global__ void add_under_lock(int *lock, volatile int *count, bool release_by_store) {
    while (atomicCAS(lock, 0, 1) != 0)
        ;
    __threadfence();
    *count = *count + 1;
    __threadfence();
    if (release_by_store)
        *(volatile int *)lock = 0;
    else
        atomicExch(lock, 0);
}

void lock(bool release_by_store) {
    Shared<int> words(2);
    hipLaunchKernelGGL(add_under_lock, size, 1, 0, 0, words.items, words.items + 1, release_by_store);
    MUST(hipDeviceSynchronize());
    expect("count", words.items[1], size);
}

struct Words {
    int sum, low, high, level;
    unsigned up, down, bits;
    float real;
    double precise;
    unsigned long long wide;
};

__global__ void use_every_function(Words *words, unsigned *in_device_memory) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicSub(&words->sum, i);
    atomicMin(&words->low, 7 - i);
    atomicMax(&words->high, i - 7);
    atomicAdd(&words->level, i % 2 ? 1 : -1);
    atomicInc(&words->up, 9);
    atomicDec(&words->down, 9);
    i % 3 == 0   ? atomicAnd(&words->bits, ~(1u << i % 32))
    : i % 3 == 1 ? atomicOr(&words->bits, 1u << i % 32)
                 : atomicXor(&words->bits, i);
    atomicAdd(&words->real, 0.1f);
    atomicAdd(&words->precise, 0.1);
    atomicExch(&words->wide, 1ull << 40 | i);
    atomicAdd(in_device_memory, 1u);
}

void every_function() {
    Shared<Words> words;
    unsigned *in_device_memory;
    MUST(hipMalloc(&in_device_memory, sizeof *in_device_memory));
    hipLaunchKernelGGL(use_every_function, size / BLOCK, BLOCK, 0, 0, words.items, in_device_memory);
    MUST(hipDeviceSynchronize());
    MUST(hipFree(in_device_memory));
    expect("sum", words->sum, -size * (size - 1) / 2);
}

// Each builtin must give on shared memory what it gives on the stack.
template <class T> unsigned long use_every_builtin(T *word) {
    unsigned long hash = 0;
    T value = 77, other = 0;
    auto note = [&](unsigned long result) { hash = hash * 31 + result + *word; };
#define FOUR_FORMS(name, operand)                                                                            \
    note(__atomic_fetch_##name(word, operand, __ATOMIC_RELAXED)),                                            \
        note(__atomic_##name##_fetch(word, operand + 1, __ATOMIC_RELAXED)),                                  \
        note(__sync_fetch_and_##name(word, operand + 2)), note(__sync_##name##_and_fetch(word, operand + 3))
    FOUR_FORMS(add, 100), FOUR_FORMS(sub, 120), FOUR_FORMS(and, -9), FOUR_FORMS(or, 16), FOUR_FORMS(xor, 85);
    note(__atomic_nand_fetch(word, 12, __ATOMIC_SEQ_CST)),
        note(__atomic_exchange_n(word, -2, __ATOMIC_SEQ_CST));
    for (int turn = 0; turn < 2; turn++)
        note(__atomic_compare_exchange(word, &other, &value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)),
            note(other);
    note(__sync_bool_compare_and_swap(word, 1, 2)), note(__sync_val_compare_and_swap(word, 77, -3));
    __atomic_exchange(word, &value, &other, __ATOMIC_SEQ_CST), note(other);
    note(__sync_lock_test_and_set(word, 1)), __sync_lock_release(word),
        note(__atomic_load_n(word, __ATOMIC_SEQ_CST));
    __atomic_store(word, &value, __ATOMIC_SEQ_CST), __atomic_load(word, &other, __ATOMIC_SEQ_CST),
        note(other);
    return hash;
}

template <class... T> void every_builtin() {
    auto agrees = [](auto on_stack) {
        return use_every_builtin(Shared<decltype(on_stack)>().items) == use_every_builtin(&on_stack);
    };
    expect("types on which the builtins agree", (agrees(T()) + ...), sizeof...(T));
}

const std::map<std::string, std::function<void()>> scenarios = {
    {"hash_table", hash_table},
    {"counter", [] { count_together(add_in_system); }},
    {"counter_of_device_scope", [] { count_together(add_in_device); }},
    {"reset_between_launches", reset_between_launches},
    {"reset_on_stream", reset_on_stream},
    {"lock", [] { lock(false); }},
    {"lock_released_by_store", [] { lock(true); }},
    {"every_function", every_function},
    {"every_builtin", every_builtin<signed char, unsigned short, int, unsigned long>},
};

} // namespace

int main(int argc, char **argv) {
    if (argc < 3 || !scenarios.count(argv[2]))
        return fprintf(stderr, "usage: shared_atomics managed|pinned SCENARIO [SIZE]\n"), 2;
    managed = strcmp(argv[1], "managed") == 0;
    if (argc > 3)
        size = atoi(argv[3]);
    scenarios.at(argv[2])();
    MUST(hipGetLastError());
}
