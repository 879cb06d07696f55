// Copies and fills. As in HIP, an asynchronous copy to or from pageable memory waits for its stream.
#include "runtime.hpp"

#include <cstdlib>
#include <cstring>

using namespace standin;

hipError_t hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                            size_t height, hipMemcpyKind, hipStream_t stream) {
    if (width == 0 || height == 0)
        return answer(hipSuccess);
    if (!to || !from || width > to_pitch || width > from_pitch ||
        !stays_inside(to, (height - 1) * to_pitch + width) ||
        !stays_inside(from, (height - 1) * from_pitch + width))
        return answer(hipErrorInvalidValue);
    int device = hipGetStreamDeviceId(stream);
    if (!device_may_access(device, to) || !device_may_access(device, from))
        abort();
    char *target = static_cast<char *>(standInView(to));
    const char *source = static_cast<char *>(standInView(from));
    hipError_t error = enqueue(stream, [=] {
        for (size_t row = 0; row < height; row++)
            memmove(target + row * to_pitch, source + row * from_pitch, width);
    });
    if (!error && (is_pageable(to) || is_pageable(from)) && !is_capturing(stream))
        error = wait_for_stream(stream);
    return answer(error);
}

hipError_t hipMemcpyAsync(void *to, const void *from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    return hipMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
    hipError_t error = hipMemcpyAsync(to, from, bytes, kind, nullptr);
    return error ? error : answer(wait_for_stream(nullptr));
}

hipError_t hipMemsetAsync(void *to, int value, size_t bytes, hipStream_t stream) {
    if (is_pageable(to) || !stays_inside(to, bytes))
        return answer(hipErrorInvalidValue);
    return answer(enqueue(stream, [=, target = standInView(to)] { memset(target, value, bytes); }));
}

hipError_t hipMemset(void *to, int value, size_t bytes) {
    hipError_t error = hipMemsetAsync(to, value, bytes, nullptr);
    return error ? error : answer(wait_for_stream(nullptr));
}
