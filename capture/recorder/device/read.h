/* What read.c, which copies GPU memory, and kernel_digests.c, which digests it there, need of each other. */
#ifndef VERBATIM_DEVICE_READ_H
#define VERBATIM_DEVICE_READ_H

#include "gpu.h"

struct gpu *gpu_holding(uintptr_t address);

/* Waits for the kernels that device_queue_digest has launched. */
void device_await_digests(void);
void device_forget_digests(void);

#endif
