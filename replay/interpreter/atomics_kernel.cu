/* Each thread makes its own atomics, in order. "make replay-ptx" writes atomics_kernel.ptx from this. */
#include "atomics.h"

#define DEVICE static __attribute__((device)) inline

#define ATOM(name, reg, Word, ...)                                                                           \
    ({                                                                                                       \
        Word found;                                                                                          \
        if (spelling == VERBATIM_SYSTEM)                                                                     \
            asm volatile("atom.sys." name : "=" reg(found) : "l"(word), __VA_ARGS__ : "memory");             \
        else if (spelling == VERBATIM_BLOCK)                                                                 \
            asm volatile("atom.cta." name : "=" reg(found) : "l"(word), __VA_ARGS__ : "memory");             \
        else                                                                                                 \
            asm volatile("atom.gpu." name : "=" reg(found) : "l"(word), __VA_ARGS__ : "memory");             \
        found;                                                                                               \
    })

#define BINARY(name, reg, Word) ATOM(name " %0, [%1], %2;", reg, Word, reg((Word)operand))

#define PERFORM(bits, reg, Word)                                                                             \
    switch (atomic.function) {                                                                               \
    case VERBATIM_SUBTRACT:                                                                                  \
        operand = -operand; /* fall through */                                                               \
    case VERBATIM_ADD:                                                                                       \
        return atomic.number == VERBATIM_FLOAT ? BINARY("add.f" bits, reg, Word)                             \
                                               : BINARY("add.u" bits, reg, Word);                            \
    case VERBATIM_AND:                                                                                       \
        return BINARY("and.b" bits, reg, Word);                                                              \
    case VERBATIM_OR:                                                                                        \
        return BINARY("or.b" bits, reg, Word);                                                               \
    case VERBATIM_XOR:                                                                                       \
        return BINARY("xor.b" bits, reg, Word);                                                              \
    case VERBATIM_MIN:                                                                                       \
        return is_signed ? BINARY("min.s" bits, reg, Word) : BINARY("min.u" bits, reg, Word);                \
    case VERBATIM_MAX:                                                                                       \
        return is_signed ? BINARY("max.s" bits, reg, Word) : BINARY("max.u" bits, reg, Word);                \
    case VERBATIM_COMPARE_SWAP:                                                                              \
        return ATOM("cas.b" bits " %0, [%1], %2, %3;", reg, Word, reg((Word)expected), reg((Word)operand));  \
    default:                                                                                                 \
        return BINARY("exch.b" bits, reg, Word);                                                             \
    }

DEVICE uint64_t perform(const planned_atomic &atomic, uint64_t word, uint64_t expected) {
    uint64_t operand = atomic.operand;
    int spelling = atomic.spelling, is_signed = atomic.number == VERBATIM_SIGNED;
    if (atomic.function == VERBATIM_INCREMENT)
        return BINARY("inc.u32", "r", uint32_t);
    if (atomic.function == VERBATIM_DECREMENT)
        return BINARY("dec.u32", "r", uint32_t);
    if (atomic.size == 4)
        PERFORM("32", "r", uint32_t)
    PERFORM("64", "l", uint64_t)
}

/* No fence stands between the atomics. A zero that the compiler cannot know keeps each tick on its side. */
extern "C" __attribute__((global)) void make_atomics(planned_atomic *atomics, const planned_thread *threads,
                                                     const volatile uint64_t *tick) {
    planned_thread own = threads[__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() +
                                 __nvvm_read_ptx_sreg_tid_x()];
    for (uint32_t i = own.first; i < own.end; i++) {
        planned_atomic atomic = atomics[i];
        volatile planned_atomic *result = atomics + i;
        result->began = 0; /* the host's threads start on this */
        uint64_t began, found = atomic.expected, expected;
        do {
            began = *tick;
            found = perform(atomic, atomic.address + (began >> 63), expected = found);
        } while (atomic.insists && found != expected);
        result->ended = tick[found & began >> 63];
        result->began = began;
        result->expected = expected;
        result->found = found;
    }
    __nvvm_membar_sys();
    if (own.first < own.end)
        ((volatile planned_atomic *)atomics)[own.first].done = 1;
}
