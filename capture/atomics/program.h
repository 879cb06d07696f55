/* What all files of a program share: the recorder, if there is one. */
#ifndef VERBATIM_ATOMICS_PROGRAM_H
#define VERBATIM_ATOMICS_PROGRAM_H
#pragma GCC system_header

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <type_traits>

#include "log.h"

namespace verbatim_atomics {

/* A source file with kernels. Each has a device variable of its own, which must be set on every device. */
struct Unit {
    bool (*locate)(void **variable);
    uint64_t attached; /* a bit for each device */
    Unit *next;
};

struct Program {
    const verbatim_recorder *recorder;
    pthread_mutex_t lock; /* guards the rest */
    Unit *units;
    struct {
        bool tried;
        void *state, *stream;
    } devices[VERBATIM_DEVICES];
};

/* A template's static member is one object across files and libraries, even in C++11. */
template <class = void> struct __attribute__((visibility("default"))) One { static Program program; };
template <class T> Program One<T>::program;

struct Locked {
    Locked() { pthread_mutex_lock(&One<>::program.lock); }
    ~Locked() { pthread_mutex_unlock(&One<>::program.lock); }
};

static struct Connection {
    Connection() {
        if (void *connect = dlsym(RTLD_DEFAULT, "verbatim_atomics_connect"))
            One<>::program.recorder =
                ((verbatim_atomics_connect_function *)connect)(VERBATIM_ATOMICS_VERSION);
        else
            dlerror();
    }
} connection;

inline const verbatim_range *range_of(const volatile void *pointer) {
    const verbatim_recorder *recorder = One<>::program.recorder;
    for (uint64_t i = 0; recorder && i < __atomic_load_n(&recorder->ranges->count, __ATOMIC_ACQUIRE); i++) {
        const verbatim_range *range = &recorder->ranges->slots[i];
        uint64_t bytes = __atomic_load_n(&range->bytes, __ATOMIC_ACQUIRE);
        if ((uint64_t)pointer - __atomic_load_n(&range->on_host, __ATOMIC_RELAXED) < bytes)
            return range;
    }
    return nullptr;
}

template <class T> VERBATIM_ANYWHERE uint64_t bits_at(const volatile T *value) {
    uint64_t bits = 0;
    __builtin_memcpy(&bits, (const void *)value, sizeof(T) < 8 ? sizeof(T) : 8);
    return bits;
}

template <class T> VERBATIM_ANYWHERE uint64_t bits_of(T value) { return bits_at(&value); }

template <class T>
VERBATIM_ANYWHERE verbatim_atomic describe(int function, int spelling, uint64_t operand, uint64_t expected,
                                           int line) {
    verbatim_atomic atomic = {};
    atomic.function = function;
    atomic.spelling = spelling;
    atomic.number = std::is_floating_point<T>::value ? VERBATIM_FLOAT
                    : std::is_signed<T>::value       ? VERBATIM_SIGNED
                                                     : VERBATIM_UNSIGNED;
    atomic.size = (uint8_t)sizeof(T);
    atomic.operand = operand;
    atomic.expected = expected;
    atomic.line = line;
    return atomic;
}

} // namespace verbatim_atomics

/* Default arguments are evaluated at the call, so these name the program's line. */
#define VERBATIM_SITE const char *file = __builtin_FILE(), int line = __builtin_LINE()

#endif
