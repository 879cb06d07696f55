/* Replaces the compiler's __atomic and __sync builtins, and so std::atomic's operations too, in host code. On
 * memory that a GPU shares, the recorder makes the atomic; on any other, the builtin does. */
#ifndef VERBATIM_ATOMICS_HOST_H
#define VERBATIM_ATOMICS_HOST_H
#pragma GCC system_header

#include "program.h"

/* Clang also parses device functions when it compiles for the host, and they may use the builtins. */
#ifdef __NVCC__
#define VERBATIM_BUILTIN_FUNCTION inline __attribute__((always_inline))
#else
#define VERBATIM_BUILTIN_FUNCTION VERBATIM_ANYWHERE inline __attribute__((always_inline))
#endif

namespace verbatim_atomics {

template <class T> inline bool is_shared(const volatile T *word) {
    return (sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8) &&
           One<>::program.recorder && range_of(word);
}

template <class T>
uint64_t perform(int function, const volatile T *word, uint64_t operand, uint64_t expected, const char *file,
                 int line) {
    verbatim_atomic atomic = describe<T>(function, VERBATIM_BUILTIN, operand, expected, line);
    const verbatim_range *range = range_of(word);
    atomic.address = (uint64_t)word;
    atomic.memory = range ? range->handle : 0;
    return One<>::program.recorder->perform(&atomic, file);
}

template <class T> void put_bits(volatile T *to, uint64_t bits) {
    memcpy((void *)to, &bits, sizeof(T) < 8 ? sizeof(T) : 8);
}

template <class T, class Value>
T fetch(int function, const volatile T *word, Value operand, const char *file, int line) {
    T found = T();
    put_bits(&found, perform(function, word, bits_of((T)operand), 0, file, line));
    return found;
}

/* Leaves what it found in *expected. */
template <class T, class Expected>
bool compare_swap(volatile T *word, Expected *expected, uint64_t desired, const char *file, int line) {
    uint64_t wanted = bits_at(expected),
             found = perform(VERBATIM_COMPARE_SWAP, word, desired, wanted, file, line);
    if (found != wanted)
        put_bits(expected, found);
    return found == wanted;
}

/* Clang calls libatomic for a structure that it cannot see to be aligned, and here it no longer sees the
 * variable. */
template <int size> struct __attribute__((may_alias)) Bytes { alignas(size) char bytes[size]; };
template <class T, int size = sizeof(T)>
using Aligned = typename std::conditional<std::is_class<T>::value && (size == 2 || size == 4 || size == 8),
                                          Bytes<size>, typename std::remove_cv<T>::type>::type;
#define VERBATIM_ALIGNED(pointer) (Aligned<T> *)(pointer)

/* Each function has four builtins. Those that return the new value work it out on a copy of the old. */
#define VERBATIM_ARITHMETIC(name, function)                                                                  \
    template <class T, class Value>                                                                          \
    VERBATIM_BUILTIN_FUNCTION T atomic_fetch_##name(volatile T *word, Value value, int order,                \
                                                    VERBATIM_SITE) {                                         \
        if (std::is_floating_point<T>::value || !is_shared(word))                                            \
            return __atomic_fetch_##name(word, value, order);                                                \
        return fetch(function, word, value, file, line);                                                     \
    }                                                                                                        \
    template <class T, class Value>                                                                          \
    VERBATIM_BUILTIN_FUNCTION T atomic_##name##_fetch(volatile T *word, Value value, int order,              \
                                                      VERBATIM_SITE) {                                       \
        if (std::is_floating_point<T>::value || !is_shared(word))                                            \
            return __atomic_##name##_fetch(word, value, order);                                              \
        T found = fetch(function, word, value, file, line);                                                  \
        return __atomic_##name##_fetch(&found, value, __ATOMIC_RELAXED);                                     \
    }                                                                                                        \
    template <class T, class Value>                                                                          \
    VERBATIM_BUILTIN_FUNCTION T sync_fetch_and_##name(volatile T *word, Value value, VERBATIM_SITE) {        \
        return is_shared(word) ? fetch(function, word, value, file, line)                                    \
                               : __sync_fetch_and_##name(word, (T)value);                                    \
    }                                                                                                        \
    template <class T, class Value>                                                                          \
    VERBATIM_BUILTIN_FUNCTION T sync_##name##_and_fetch(volatile T *word, Value value, VERBATIM_SITE) {      \
        if (!is_shared(word))                                                                                \
            return __sync_##name##_and_fetch(word, (T)value);                                                \
        T found = fetch(function, word, value, file, line);                                                  \
        return __sync_##name##_and_fetch(&found, (T)value);                                                  \
    }
VERBATIM_ARITHMETIC(add, VERBATIM_ADD)
VERBATIM_ARITHMETIC(sub, VERBATIM_SUBTRACT)
VERBATIM_ARITHMETIC(and, VERBATIM_AND)
VERBATIM_ARITHMETIC(or, VERBATIM_OR)
VERBATIM_ARITHMETIC(xor, VERBATIM_XOR)
VERBATIM_ARITHMETIC(nand, VERBATIM_NAND)

template <class T>
VERBATIM_BUILTIN_FUNCTION T atomic_load_n(const volatile T *word, int order, VERBATIM_SITE) {
    return is_shared(word) ? fetch(VERBATIM_LOAD, word, T(), file, line) : __atomic_load_n(word, order);
}

template <class T, class Value>
VERBATIM_BUILTIN_FUNCTION void atomic_store_n(volatile T *word, Value value, int order, VERBATIM_SITE) {
    is_shared(word) ? (void)fetch(VERBATIM_STORE, word, value, file, line)
                    : __atomic_store_n(word, (T)value, order);
}

template <class T, class Value>
VERBATIM_BUILTIN_FUNCTION T atomic_exchange_n(volatile T *word, Value value, int order, VERBATIM_SITE) {
    return is_shared(word) ? fetch(VERBATIM_EXCHANGE, word, value, file, line)
                           : __atomic_exchange_n(word, (T)value, order);
}

template <class T, class Expected, class Value>
VERBATIM_BUILTIN_FUNCTION bool atomic_compare_exchange_n(volatile T *word, Expected *expected, Value value,
                                                         bool weak, int success, int failure, VERBATIM_SITE) {
    return is_shared(word) ? compare_swap(word, expected, bits_of((T)value), file, line)
                           : __atomic_compare_exchange_n(word, expected, (T)value, weak, success, failure);
}

template <class T, class Value>
VERBATIM_BUILTIN_FUNCTION void atomic_load(T *word, Value *found, int order, VERBATIM_SITE) {
    is_shared(word) ? put_bits(found, perform(VERBATIM_LOAD, word, 0, 0, file, line))
                    : __atomic_load(VERBATIM_ALIGNED(word), VERBATIM_ALIGNED(found), order);
}

template <class T, class Value>
VERBATIM_BUILTIN_FUNCTION void atomic_store(T *word, Value *value, int order, VERBATIM_SITE) {
    is_shared(word) ? (void)perform(VERBATIM_STORE, word, bits_at(value), 0, file, line)
                    : __atomic_store(VERBATIM_ALIGNED(word), VERBATIM_ALIGNED(value), order);
}

template <class T, class Value, class Found>
VERBATIM_BUILTIN_FUNCTION void atomic_exchange(T *word, Value *value, Found *found, int order,
                                               VERBATIM_SITE) {
    is_shared(word)
        ? put_bits(found, perform(VERBATIM_EXCHANGE, word, bits_at(value), 0, file, line))
        : __atomic_exchange(VERBATIM_ALIGNED(word), VERBATIM_ALIGNED(value), VERBATIM_ALIGNED(found), order);
}

template <class T, class Expected, class Value>
VERBATIM_BUILTIN_FUNCTION bool atomic_compare_exchange(T *word, Expected *expected, Value *value, bool weak,
                                                       int success, int failure, VERBATIM_SITE) {
    return is_shared(word) ? compare_swap(word, expected, bits_at(value), file, line)
                           : __atomic_compare_exchange(VERBATIM_ALIGNED(word), VERBATIM_ALIGNED(expected),
                                                       VERBATIM_ALIGNED(value), weak, success, failure);
}

template <class T, class Expected, class Value>
VERBATIM_BUILTIN_FUNCTION T sync_val_compare_and_swap(volatile T *word, Expected expected, Value value,
                                                      VERBATIM_SITE) {
    T found = (T)expected;
    if (!is_shared(word))
        return __sync_val_compare_and_swap(word, found, (T)value);
    compare_swap(word, &found, bits_of((T)value), file, line);
    return found;
}

template <class T, class Expected, class Value>
VERBATIM_BUILTIN_FUNCTION bool sync_bool_compare_and_swap(volatile T *word, Expected expected, Value value,
                                                          VERBATIM_SITE) {
    return sync_val_compare_and_swap(word, expected, value, file, line) == (T)expected;
}

template <class T, class Value>
VERBATIM_BUILTIN_FUNCTION T sync_lock_test_and_set(volatile T *word, Value value, VERBATIM_SITE) {
    return is_shared(word) ? fetch(VERBATIM_EXCHANGE, word, value, file, line)
                           : __sync_lock_test_and_set(word, (T)value);
}

template <class T> VERBATIM_BUILTIN_FUNCTION void sync_lock_release(volatile T *word, VERBATIM_SITE) {
    is_shared(word) ? (void)fetch(VERBATIM_STORE, word, T(), file, line) : __sync_lock_release(word);
}

VERBATIM_BUILTIN_FUNCTION bool atomic_test_and_set(volatile void *flag, int order, VERBATIM_SITE) {
    volatile unsigned char *byte = (volatile unsigned char *)flag;
    return is_shared(byte) ? fetch(VERBATIM_EXCHANGE, byte, 1, file, line) != 0
                           : __atomic_test_and_set(byte, order);
}

VERBATIM_BUILTIN_FUNCTION void atomic_clear(volatile void *flag, int order, VERBATIM_SITE) {
    atomic_store_n((volatile unsigned char *)flag, 0, order, file, line);
}

} // namespace verbatim_atomics

#define __atomic_fetch_add(...) verbatim_atomics::atomic_fetch_add(__VA_ARGS__)
#define __atomic_fetch_sub(...) verbatim_atomics::atomic_fetch_sub(__VA_ARGS__)
#define __atomic_fetch_and(...) verbatim_atomics::atomic_fetch_and(__VA_ARGS__)
#define __atomic_fetch_or(...) verbatim_atomics::atomic_fetch_or(__VA_ARGS__)
#define __atomic_fetch_xor(...) verbatim_atomics::atomic_fetch_xor(__VA_ARGS__)
#define __atomic_fetch_nand(...) verbatim_atomics::atomic_fetch_nand(__VA_ARGS__)
#define __atomic_add_fetch(...) verbatim_atomics::atomic_add_fetch(__VA_ARGS__)
#define __atomic_sub_fetch(...) verbatim_atomics::atomic_sub_fetch(__VA_ARGS__)
#define __atomic_and_fetch(...) verbatim_atomics::atomic_and_fetch(__VA_ARGS__)
#define __atomic_or_fetch(...) verbatim_atomics::atomic_or_fetch(__VA_ARGS__)
#define __atomic_xor_fetch(...) verbatim_atomics::atomic_xor_fetch(__VA_ARGS__)
#define __atomic_nand_fetch(...) verbatim_atomics::atomic_nand_fetch(__VA_ARGS__)
#define __atomic_load_n(...) verbatim_atomics::atomic_load_n(__VA_ARGS__)
#define __atomic_store_n(...) verbatim_atomics::atomic_store_n(__VA_ARGS__)
#define __atomic_exchange_n(...) verbatim_atomics::atomic_exchange_n(__VA_ARGS__)
#define __atomic_compare_exchange_n(...) verbatim_atomics::atomic_compare_exchange_n(__VA_ARGS__)
#define __atomic_load(...) verbatim_atomics::atomic_load(__VA_ARGS__)
#define __atomic_store(...) verbatim_atomics::atomic_store(__VA_ARGS__)
#define __atomic_exchange(...) verbatim_atomics::atomic_exchange(__VA_ARGS__)
#define __atomic_compare_exchange(...) verbatim_atomics::atomic_compare_exchange(__VA_ARGS__)
#define __atomic_test_and_set(...) verbatim_atomics::atomic_test_and_set(__VA_ARGS__)
#define __atomic_clear(...) verbatim_atomics::atomic_clear(__VA_ARGS__)
#define __sync_fetch_and_add(...) verbatim_atomics::sync_fetch_and_add(__VA_ARGS__)
#define __sync_fetch_and_sub(...) verbatim_atomics::sync_fetch_and_sub(__VA_ARGS__)
#define __sync_fetch_and_and(...) verbatim_atomics::sync_fetch_and_and(__VA_ARGS__)
#define __sync_fetch_and_or(...) verbatim_atomics::sync_fetch_and_or(__VA_ARGS__)
#define __sync_fetch_and_xor(...) verbatim_atomics::sync_fetch_and_xor(__VA_ARGS__)
#define __sync_fetch_and_nand(...) verbatim_atomics::sync_fetch_and_nand(__VA_ARGS__)
#define __sync_add_and_fetch(...) verbatim_atomics::sync_add_and_fetch(__VA_ARGS__)
#define __sync_sub_and_fetch(...) verbatim_atomics::sync_sub_and_fetch(__VA_ARGS__)
#define __sync_and_and_fetch(...) verbatim_atomics::sync_and_and_fetch(__VA_ARGS__)
#define __sync_or_and_fetch(...) verbatim_atomics::sync_or_and_fetch(__VA_ARGS__)
#define __sync_xor_and_fetch(...) verbatim_atomics::sync_xor_and_fetch(__VA_ARGS__)
#define __sync_nand_and_fetch(...) verbatim_atomics::sync_nand_and_fetch(__VA_ARGS__)
#define __sync_val_compare_and_swap(...) verbatim_atomics::sync_val_compare_and_swap(__VA_ARGS__)
#define __sync_bool_compare_and_swap(...) verbatim_atomics::sync_bool_compare_and_swap(__VA_ARGS__)
#define __sync_lock_test_and_set(...) verbatim_atomics::sync_lock_test_and_set(__VA_ARGS__)
#define __sync_lock_release(...) verbatim_atomics::sync_lock_release(__VA_ARGS__)

#endif
