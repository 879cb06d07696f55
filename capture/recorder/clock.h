/* CLOCK_MONOTONIC at a third of its cost. The kernel is asked about once a millisecond. In between, the
 * time is extrapolated from the processor's time-stamp counter, provided that the kernel uses that counter
 * too. */
#ifndef VERBATIM_CLOCK_H
#define VERBATIM_CLOCK_H

#include <stdint.h>

/* The kernel's last answer, from which the time is extrapolated for `valid_ticks`. */
extern struct clock_anchor {
    uint64_t ticks, valid_ticks;
    uint64_t tick_length; /* in units of 2^-32 ns */
    int64_t time;
} clock_anchor;

static inline uint64_t clock_ticks(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

void clock_start(void);
int64_t clock_ask_kernel(void);

/* Returns the time in nanoseconds. It may step back by a few. */
static inline int64_t clock_read(void) {
    uint64_t since = clock_ticks() - clock_anchor.ticks;
    return since < clock_anchor.valid_ticks
               ? clock_anchor.time + (int64_t)(since * clock_anchor.tick_length >> 32)
               : clock_ask_kernel();
}

#endif
