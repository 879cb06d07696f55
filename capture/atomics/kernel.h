/* Replaces atomicAdd and its relatives in kernels. The vendor's function still makes the atomic. */
#ifndef VERBATIM_ATOMICS_KERNEL_H
#define VERBATIM_ATOMICS_KERNEL_H
#pragma GCC system_header

#include "device_state.h"

namespace verbatim_atomics {

static __device__ DeviceState *device_state;

static bool locate_device_state(void **variable) {
#ifdef VERBATIM_CUDA
    return cudaGetSymbolAddress(variable, device_state) == cudaSuccess;
#else
    return hipGetSymbolAddress(variable, (const void *)&device_state) == hipSuccess;
#endif
}

static struct Membership {
    Unit unit;
    Membership() {
        Locked locked;
        unit = {locate_device_state, 0, One<>::program.units};
        One<>::program.units = &unit;
    }
    ~Membership() {
        Locked locked;
        for (Unit **link = &One<>::program.units; *link; link = &(*link)->next)
            if (*link == &unit) {
                *link = unit.next;
                break;
            }
    }
} membership;

template <class T> __device__ inline T read_now(const T *word) { return *(const volatile T *)word; }

#ifdef __HIP_DEVICE_COMPILE__
/* Clang has no builtin for this. */
__device__ uint64_t dispatch_id() __asm__("llvm.amdgcn.dispatch.id");
#endif

__device__ inline uint32_t launch_number() {
    uint64_t number = 0;
#if defined(__CUDA_ARCH__)
    asm("mov.u64 %0, %%gridid;" : "=l"(number));
#elif defined(__HIP_DEVICE_COMPILE__)
    number = dispatch_id();
#endif
    return number;
}

__device__ inline const verbatim_range *range_on_device(const DeviceState *state, const void *word) {
    for (uint64_t i = 0; state && i < state->ranges.count; i++)
        if ((uint64_t)word - state->ranges.slots[i].on_device < state->ranges.slots[i].bytes)
            return &state->ranges.slots[i];
    return nullptr;
}

/* The host cannot follow a kernel's pointer to a string, so the first to use a file's name copies it. */
__device__ inline int file_number(DeviceState *state, const char *file) {
    for (int slot = 0; slot < VERBATIM_FILES; slot++) {
        unsigned long long holder = read_now(&state->files[slot]);
        if (!holder && !(holder = atomicCAS(&state->files[slot], 0ull, (unsigned long long)file))) {
            volatile char *name = state->log->files[slot].name;
            int length = 0, most = sizeof state->log->files[slot].name - 1;
            while (file[length])
                length++;
            for (const char *end = file + (length > most ? length - most : 0); *end;)
                *name++ = *end++;
            __threadfence_system();
            *(volatile char *)&state->log->files[slot].whole = 1;
            return slot;
        }
        if (holder == (unsigned long long)file)
            return slot;
    }
    return VERBATIM_FILES;
}

/* A thread that polls would fill the log with copies of one read. */
__device__ inline bool repeats_last_read(DeviceState *state, const verbatim_atomic &atomic) {
    uint64_t thread = verbatim_mix(verbatim_mix(atomic.launch, (uint64_t)atomic.block << 32),
                                   (uint64_t)atomic.thread << 16);
    uint64_t read =
        verbatim_is_read(&atomic) ? verbatim_mix(verbatim_mix(thread, atomic.address), atomic.found) | 1 : 0;
    volatile uint64_t *last =
        &state->last_reads[(atomic.block * (blockDim.x * blockDim.y * blockDim.z) + atomic.thread) %
                           POLLING_THREADS];
    bool repeats = read && *last == read;
    *last = read;
    return repeats;
}

/* Reads may fill only half of the log, since a lost update shows in the changes alone. Tickets go only to
 * those that have room, so the ring has no holes. */
__device__ inline bool admit(DeviceState *state, bool is_read) {
    uint64_t limit = read_now(&state->log->limit) - (is_read ? state->capacity / 2 : 0);
    if (read_now(&state->cursor) < limit) {
        if (atomicAdd(&state->admitted, 1ull) < limit)
            return true;
        atomicAdd(&state->admitted, ~0ull);
    }
    atomicAdd(&state->log->dropped[!is_read], 1ull);
    return false;
}

static __device__ __attribute__((noinline, unused)) void append(DeviceState *state, verbatim_atomic atomic,
                                                                const char *file) {
    atomic.launch = launch_number();
    atomic.block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    atomic.thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (repeats_last_read(state, atomic) || !admit(state, verbatim_is_read(&atomic)))
        return;
    uint64_t ticket = atomicAdd(&state->cursor, 1ull), words[VERBATIM_WORDS];
    atomic.file = file_number(state, file);
    memcpy(words, &atomic, sizeof words);
    volatile verbatim_entry *entry = (verbatim_entry *)(state->log + 1) + ticket % state->capacity;
    for (int i = 0; i < VERBATIM_WORDS; i++)
        entry->words[i] = words[i];
    entry->seal = verbatim_seal(words, ticket);
}

/* A fence would hide the program's own ordering faults. Instead each step's address depends on the last
 * step's result, by a zero that the compiler cannot know to be one. */
template <class T, class Perform>
__device__ inline T logged(T *word, verbatim_atomic atomic, const char *file, Perform perform) {
    DeviceState *state = device_state;
    const verbatim_range *range = range_on_device(state, word);
    if (!range)
        return perform(word);
    atomic.address = (uint64_t)word - range->on_device + range->on_host;
    atomic.memory = range->handle;
    atomic.earlier = read_now(&state->cursor);
    atomic.began = read_now(&state->log->tick);
    uint64_t zero = (atomic.began | atomic.earlier) >> 63;
    T found = perform(word + zero);
    atomic.found = bits_of(found);
    atomic.ended = read_now(&state->log->tick + (atomic.found & zero));
    append(state, atomic, file);
    return found;
}

/* T, if the vendor has the overload. It depends on a template's parameter, so that otherwise ours just drops
 * out. */
template <class Exists, class T, class> struct Given : std::enable_if<Exists::value, T> {};
template <class T> struct IfUnlogged : std::enable_if<!std::is_arithmetic<T>::value || (sizeof(T) > 8), T> {};

} // namespace verbatim_atomics

/* A program's own overloads are renamed too, and since these are templates, the program's win. The vendor's
 * are probed here and not at the call, where nvcc would then lose the call's line. */
#define VERBATIM_GIVEN(T, name, ...)                                                                         \
    typename verbatim_atomics::Given<decltype(verbatim_has_##name(0, (T *)0, __VA_ARGS__)), T, V>::type
#define VERBATIM_BINARY(T, name, function, spelling)                                                         \
    template <class V = void, class Word = VERBATIM_GIVEN(T, name, (T)0)>                                    \
    static __device__ inline T verbatim_##name(T *word, T value, VERBATIM_SITE) {                            \
        using namespace verbatim_atomics;                                                                    \
        return logged(word, describe<T>(function, spelling, bits_of(value), 0, line), file,                  \
                      [=](Word *at) { return name(at, value); });                                            \
    }
#define VERBATIM_TERNARY(T, name, function, spelling)                                                        \
    template <class V = void, class Word = VERBATIM_GIVEN(T, name, (T)0, (T)0)>                              \
    static __device__ inline T verbatim_##name(T *word, T expected, T value, VERBATIM_SITE) {                \
        using namespace verbatim_atomics;                                                                    \
        return logged(word, describe<T>(function, spelling, bits_of(value), bits_of(expected), line), file,  \
                      [=](Word *at) { return name(at, expected, value); });                                  \
    }
/* clang-format off */
#define VERBATIM_OVERLOADS(ARITY, name, ...)                                                                 \
    template <class... Values>                                                                               \
    __device__ auto verbatim_has_##name(int, Values... values) -> decltype(name(values...), std::true_type()); \
    template <class... Values> __device__ std::false_type verbatim_has_##name(long, Values...);              \
    ARITY(unsigned short, name, __VA_ARGS__) ARITY(int, name, __VA_ARGS__) ARITY(unsigned, name, __VA_ARGS__) \
    ARITY(long, name, __VA_ARGS__) ARITY(unsigned long, name, __VA_ARGS__)                                   \
    ARITY(long long, name, __VA_ARGS__) ARITY(unsigned long long, name, __VA_ARGS__)                         \
    ARITY(float, name, __VA_ARGS__) ARITY(double, name, __VA_ARGS__)                                         \
    template <class T, class = typename verbatim_atomics::IfUnlogged<T>::type, class... Values>              \
    static __device__ inline auto verbatim_##name(T *word, Values... values)                                 \
        -> decltype(name(word, values...)) {                                                                 \
        return name(word, values...);                                                                        \
    }
#define VERBATIM_SCOPES(ARITY, name, function)                                                               \
    VERBATIM_OVERLOADS(ARITY, name, function, VERBATIM_PLAIN)                                                \
    VERBATIM_OVERLOADS(ARITY, name##_system, function, VERBATIM_SYSTEM)                                      \
    VERBATIM_OVERLOADS(ARITY, name##_block, function, VERBATIM_BLOCK)

VERBATIM_SCOPES(VERBATIM_BINARY, atomicAdd, VERBATIM_ADD)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicSub, VERBATIM_SUBTRACT)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicExch, VERBATIM_EXCHANGE)
VERBATIM_SCOPES(VERBATIM_TERNARY, atomicCAS, VERBATIM_COMPARE_SWAP)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicAnd, VERBATIM_AND)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicOr, VERBATIM_OR)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicXor, VERBATIM_XOR)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicMin, VERBATIM_MIN)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicMax, VERBATIM_MAX)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicInc, VERBATIM_INCREMENT)
VERBATIM_SCOPES(VERBATIM_BINARY, atomicDec, VERBATIM_DECREMENT)
/* clang-format on */

#define atomicAdd verbatim_atomicAdd
#define atomicAdd_system verbatim_atomicAdd_system
#define atomicAdd_block verbatim_atomicAdd_block
#define atomicSub verbatim_atomicSub
#define atomicSub_system verbatim_atomicSub_system
#define atomicSub_block verbatim_atomicSub_block
#define atomicExch verbatim_atomicExch
#define atomicExch_system verbatim_atomicExch_system
#define atomicExch_block verbatim_atomicExch_block
#define atomicCAS verbatim_atomicCAS
#define atomicCAS_system verbatim_atomicCAS_system
#define atomicCAS_block verbatim_atomicCAS_block
#define atomicAnd verbatim_atomicAnd
#define atomicAnd_system verbatim_atomicAnd_system
#define atomicAnd_block verbatim_atomicAnd_block
#define atomicOr verbatim_atomicOr
#define atomicOr_system verbatim_atomicOr_system
#define atomicOr_block verbatim_atomicOr_block
#define atomicXor verbatim_atomicXor
#define atomicXor_system verbatim_atomicXor_system
#define atomicXor_block verbatim_atomicXor_block
#define atomicMin verbatim_atomicMin
#define atomicMin_system verbatim_atomicMin_system
#define atomicMin_block verbatim_atomicMin_block
#define atomicMax verbatim_atomicMax
#define atomicMax_system verbatim_atomicMax_system
#define atomicMax_block verbatim_atomicMax_block
#define atomicInc verbatim_atomicInc
#define atomicInc_system verbatim_atomicInc_system
#define atomicInc_block verbatim_atomicInc_block
#define atomicDec verbatim_atomicDec
#define atomicDec_system verbatim_atomicDec_system
#define atomicDec_block verbatim_atomicDec_block

#endif
