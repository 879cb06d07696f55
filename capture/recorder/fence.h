/* An asymmetric pair of memory fences. The light one is nearly free, because the heavy one uses membarrier
 * to interrupt the other threads. A hardware fence would wait for the library's last stores to reach the
 * peer, which takes about as long as the message did. Any thread may call these. */
#ifndef VERBATIM_FENCE_H
#define VERBATIM_FENCE_H

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool fence_is_left_to_kernel;

/* Registers for membarrier. Until that has succeeded, both fences are hardware fences. */
void fence_start(void);

/* This acts as a fence only with respect to a thread that calls fence_heavy. */
static inline void fence_light(void) {
    if (!atomic_load_explicit(&fence_is_left_to_kernel, memory_order_relaxed))
        atomic_thread_fence(memory_order_seq_cst);
    atomic_signal_fence(memory_order_seq_cst);
}

/* A signal handler may call it. */
void fence_heavy(void);

#endif
