/* Tells whether a process takes turns on its GPU with other recorded processes, as it does on NVIDIA's
 * without MPS. A kernel of ours would then change whose turn it is, and even one can hide late transfers for
 * the rest of the job. So this must be known without launching any. */
#ifndef VERBATIM_DEVICE_TIME_SLICING_H
#define VERBATIM_DEVICE_TIME_SLICING_H

#include "gpu.h"

/* Lets the other processes on this host know that this one uses the GPU. It needs a visit. */
void time_slicing_register(struct gpu *gpu);

bool time_slicing_is_on(const struct gpu *gpu);

#endif
