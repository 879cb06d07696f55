/* A pair of memory fences, of which one is nearly free. A processor's own waits for the library's last stores
 * to reach the peer, which takes about as long as the message did. Any thread may call these. */
#ifndef VERBATIM_FENCE_H
#define VERBATIM_FENCE_H

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool fence_is_left_to_kernel;

/* Until this has succeeded, both are the processor's own. */
void fence_start(void);

/* It counts as a fence only towards a thread that uses the heavy one. */
static inline void fence_light(void) {
    if (!atomic_load_explicit(&fence_is_left_to_kernel, memory_order_relaxed))
        atomic_thread_fence(memory_order_seq_cst);
    atomic_signal_fence(memory_order_seq_cst);
}

/* A signal handler may call it. */
void fence_heavy(void);

#endif
