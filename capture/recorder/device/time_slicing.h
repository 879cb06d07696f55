/* Tells whether this process takes turns on its GPU with other recorded processes, as it does on an NVIDIA
 * GPU without MPS. A kernel of the recorder's would then change whose turn it is, and even a single one
 * can hide late transfers for the rest of the job. So the answer must be found without launching any. */
#ifndef VERBATIM_DEVICE_TIME_SLICING_H
#define VERBATIM_DEVICE_TIME_SLICING_H

#include "gpu.h"

/* Lets the other processes on this host know that this one uses the GPU. Call it in a vendor scope. */
void time_slicing_register(struct gpu *gpu);

bool time_slicing_is_on(const struct gpu *gpu);

#endif
