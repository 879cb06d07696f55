/* The atomics of the stand-in's kernels. With FAULTY=split-device-atomics each is a read, a pause and a
 * write, which is how a device without host-native atomics looks from the host. */
#ifndef HIP_STAND_IN_ATOMICS_H
#define HIP_STAND_IN_ATOMICS_H

#include <cstdlib>
#include <cstring>
#include <unistd.h>

namespace hip_stand_in {

inline bool fault_is(const char *name) {
    const char *chosen = getenv("FAULTY");
    return chosen && strcmp(chosen, name) == 0;
}

// The parentheses keep verbatim_atomics.h from taking these for atomics of the host.
template <class T, class Change> T update(T *word, Change change) {
    static const bool split = fault_is("split-device-atomics");
    T old, changed;
    (__atomic_load)(word, &old, __ATOMIC_SEQ_CST);
    if (split) {
        usleep(20);
        changed = change(old);
        if (changed != old)
            (__atomic_store)(word, &changed, __ATOMIC_SEQ_CST);
        return old;
    }
    do
        changed = change(old);
    while (!(__atomic_compare_exchange)(word, &old, &changed, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return old;
}

template <class T> struct Exactly { using Type = T; };
template <class T> using Operand = typename Exactly<T>::Type;

} // namespace hip_stand_in

#define HIP_STAND_IN_ATOMIC(name, result, ...)                                                               \
    template <class T> T name(T *word, __VA_ARGS__) {                                                        \
        return hip_stand_in::update(word, [=](T old) -> T { return result; });                               \
    }
#define HIP_STAND_IN_SCOPES(name, result, ...)                                                               \
    HIP_STAND_IN_ATOMIC(name, result, __VA_ARGS__) HIP_STAND_IN_ATOMIC(name##_system, result, __VA_ARGS__)
#define HIP_STAND_IN_BINARY(name, result) HIP_STAND_IN_SCOPES(name, result, hip_stand_in::Operand<T> value)

HIP_STAND_IN_BINARY(atomicAdd, old + value)
HIP_STAND_IN_BINARY(atomicSub, old - value)
HIP_STAND_IN_BINARY(atomicExch, ((void)old, value))
HIP_STAND_IN_BINARY(atomicMin, value < old ? value : old)
HIP_STAND_IN_BINARY(atomicMax, value > old ? value : old)
HIP_STAND_IN_BINARY(atomicAnd, (old & value))
HIP_STAND_IN_BINARY(atomicOr, old | value)
HIP_STAND_IN_BINARY(atomicXor, old ^ value)
HIP_STAND_IN_BINARY(atomicInc, old >= value ? 0 : old + 1)
HIP_STAND_IN_BINARY(atomicDec, old == 0 || old > value ? value : old - 1)
HIP_STAND_IN_SCOPES(atomicCAS, old == expected ? value : old, hip_stand_in::Operand<T> expected,
                    hip_stand_in::Operand<T> value)

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

#endif
