/* What the two ways to read GPU memory, copies and the digest kernel, need of each other. */
#ifndef VERBATIM_DEVICE_READ_H
#define VERBATIM_DEVICE_READ_H

#include "gpu.h"

struct gpu *gpu_holding(uintptr_t address);

/* Waits for the kernels that device_queue_digest has launched. */
void device_await_digests(void);
void device_forget_digests(void);

#endif
