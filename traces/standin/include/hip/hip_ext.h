/* The less common ways to enqueue work: one for each place in which HIP's calls have their stream. For C++.
 * All of this work starts as late as a kernel does. */
#ifndef HIP_STAND_IN_EXT_H
#define HIP_STAND_IN_EXT_H

#include "hip_runtime_api.h"

/* It points to what hipLaunchKernel's handle does. */
typedef struct ihipModuleSymbol_t *hipFunction_t;

enum { hipExtAnyOrderLaunch = 1 };

struct hipLaunchParams {
    void *func;
    dim3 gridDim, blockDim;
    void **args;
    size_t sharedMem;
    hipStream_t stream;
};

struct hipLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    hipStream_t stream;
    void *attrs;
    unsigned numAttrs;
};

struct hipPitchedPtr {
    void *ptr;
    size_t pitch, xsize, ysize;
};

struct hipExtent {
    size_t width, height, depth;
};

/* HIP exports this one under its C++ name too. The stand-in refuses any flag but hipExtAnyOrderLaunch. */
#define HIP_EXT_MODULE_LAUNCH_PARAMETERS                                                                     \
    hipFunction_t function, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, size_t,              \
        hipStream_t stream, void **arguments, void **, hipEvent_t, hipEvent_t, uint32_t flags
hipError_t mangledExtModuleLaunchKernel(HIP_EXT_MODULE_LAUNCH_PARAMETERS) __asm__(
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j");

extern "C" {
hipError_t hipExtModuleLaunchKernel(HIP_EXT_MODULE_LAUNCH_PARAMETERS);
hipError_t hipExtLaunchMultiKernelMultiDevice(hipLaunchParams *launches, int count, unsigned flags);
hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *config, const void *kernel, void **arguments);
hipError_t hipConfigureCall(dim3 grid, dim3 block, size_t shared_bytes, hipStream_t stream);
hipError_t hipSetupArgument(const void *argument, size_t bytes, size_t offset);
hipError_t hipLaunchByPtr(const void *kernel);
hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream);
hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream);
hipError_t hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t bytes);
hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t bytes,
                              hipStream_t stream);
hipError_t hipStreamWriteValue32(hipStream_t stream, void *to, uint32_t value, unsigned flags);

/* No HIP has this. It stands for a call of a release that the recorder does not know. */
hipError_t hipFillOfALaterRelease(int *to, double value, hipStream_t stream);
}

#endif
