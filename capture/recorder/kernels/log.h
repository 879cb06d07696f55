/* The logs that kernels write their atomics to, one for each device. The tick is a counter that the host
 * advances and copies to every log. Each atomic notes it before and after, which orders kernels' atomics
 * with the host's. */
#ifndef VERBATIM_KERNELS_LOG_H
#define VERBATIM_KERNELS_LOG_H

#include "../../atomics/log.h"
#include "../recorder.h"

/* Maps a log for a device. The flags say whether the device promises atomicity with the host on pinned and
 * on managed memory. */
struct verbatim_log *kernels_open_log(int device, bool atomic_when_pinned, bool atomic_when_managed);

/* Moves what kernels have logged to the journal. It calls no GPU library, so it works while the process
 * exits. */
void kernels_collect(void);

/* Advances the tick, and returns it once every log has it. It does not need the recorder's lock. */
uint64_t kernels_advance_tick(void);

#endif
