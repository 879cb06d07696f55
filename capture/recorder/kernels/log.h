/* The logs that kernels write their atomics to, and the tick that orders those with the host's. */
#ifndef VERBATIM_KERNELS_LOG_H
#define VERBATIM_KERNELS_LOG_H

#include "../../atomics/log.h"
#include "../recorder.h"

/* Maps a log for a device, or returns NULL. */
struct verbatim_log *kernels_open_log(int device, bool atomic_when_pinned, bool atomic_when_managed);

/* Moves what kernels have logged to the journal. It calls no GPU library, so it works while the process
 * exits. */
void kernels_collect(void);

/* Returns the new tick, once every log shows it. It needs no lock. */
uint64_t kernels_advance_tick(void);

#endif
