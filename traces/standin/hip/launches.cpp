// The calls of hip_ext.h.
#include "runtime.hpp"

#include <hip/hip_ext.h>

#include <algorithm>
#include <cstring>

using namespace standin;

namespace {

thread_local hipStream_t configured_stream;
thread_local void *configured_argument;

hipError_t fill(void *to, int value, size_t count, hipStream_t stream) {
    int *target = static_cast<int *>(standInView(to));
    return answer(enqueue_late(stream, [=] { std::fill_n(target, count, value); }));
}

} // namespace

hipError_t hipExtModuleLaunchKernel(HIP_EXT_MODULE_LAUNCH_PARAMETERS) {
    if (flags & ~hipExtAnyOrderLaunch)
        return answer(hipErrorInvalidValue);
    return hipLaunchKernel(function, 1, 1, arguments, 0, stream);
}

hipError_t mangledExtModuleLaunchKernel(HIP_EXT_MODULE_LAUNCH_PARAMETERS) {
    return hipExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr, nullptr,
                                    nullptr, flags);
}

hipError_t hipExtLaunchMultiKernelMultiDevice(hipLaunchParams *launches, int count, unsigned) {
    hipError_t error = hipSuccess;
    for (int i = 0; i < count && !error; i++)
        error = hipLaunchKernel(launches[i].func, 1, 1, launches[i].args, 0, launches[i].stream);
    return answer(error);
}

hipError_t hipLaunchKernelExC(const hipLaunchConfig_t *config, const void *kernel, void **arguments) {
    return hipLaunchKernel(kernel, 1, 1, arguments, 0, config->stream);
}

hipError_t hipConfigureCall(dim3, dim3, size_t, hipStream_t stream) {
    configured_stream = stream;
    return answer(hipSuccess);
}

hipError_t hipSetupArgument(const void *argument, size_t, size_t) {
    memcpy(&configured_argument, argument, sizeof configured_argument);
    return answer(hipSuccess);
}

hipError_t hipLaunchByPtr(const void *kernel) {
    return hipLaunchKernel(kernel, 1, 1, &configured_argument, 0, configured_stream);
}

hipError_t hipMemsetD32Async(hipDeviceptr_t to, int value, size_t count, hipStream_t stream) {
    return fill(to, value, count, stream);
}

hipError_t hipMemset3DAsync(hipPitchedPtr to, int value, hipExtent extent, hipStream_t stream) {
    char *target = static_cast<char *>(standInView(to.ptr));
    return answer(enqueue_late(stream, [=] {
        for (size_t z = 0; z < extent.depth; z++)
            for (size_t y = 0; y < extent.height; y++)
                memset(target + (z * to.ysize + y) * to.pitch, value, extent.width);
    }));
}

hipError_t hipMemcpyPeerAsync(void *to, int, const void *from, int, size_t bytes, hipStream_t stream) {
    void *target = standInView(to), *source = standInView(from);
    return answer(enqueue_late(stream, [=] { memmove(target, source, bytes); }));
}

// As in HIP, the host does not wait for it.
hipError_t hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t bytes) {
    return hipMemcpyPeerAsync(to, to_device, from, from_device, bytes, nullptr);
}

hipError_t hipStreamWriteValue32(hipStream_t stream, void *to, uint32_t value, unsigned) {
    return fill(to, value, 1, stream);
}

hipError_t hipFillOfALaterRelease(int *to, double value, hipStream_t stream) {
    return fill(to, value, 1, stream);
}
