// What the files of the stand-in rocSHMEM share.
#pragma once

#include "../faults/faults.hpp"

#include <rocshmem/rocshmem.hpp>

#include <unistd.h>

namespace rocshmem::standin {

// The host's calls and the streams' kernels complete and synchronise apart from each other, as in rocSHMEM.
enum Side { HOST, DEVICE };

struct Team {
    int start, stride, size;
    int slot; // of its counters, which all PEs share

    int member(int index) const { return start + index * stride; }
    int index_of(int pe) const;
};

inline const Team &team_of(rocshmem_team_t handle) { return *reinterpret_cast<Team *>(handle); }

extern int my_pe;

[[noreturn]] void fail(const char *why);

// Where the host can reach PE pe's copy of a symmetric address.
char *remote(const void *address, int pe);
void *base_of(const void *address);

// Returns once all members have arrived.
void meet(const Team &team, Side side);

// With ROCSHMEM_STAND_IN_LATE=1 a put lands as late as it legally can: at its side's next complete().
void start_put(Side side, void *dest, const void *source, size_t bytes, int pe);
void complete(Side side);
void copy_from(void *dest, const void *source, size_t bytes, int pe);

template <class T> bool holds(T *word, int comparison, T value) {
    T now;
    __atomic_load(static_cast<T *>(standInView(word)), &now, __ATOMIC_SEQ_CST);
    const bool results[] = {now == value, now != value, now > value, now >= value, now < value, now <= value};
    return results[comparison];
}

template <class Condition> void wait_for(Condition condition) {
    while (!condition())
        usleep(50);
}

} // namespace rocshmem::standin
