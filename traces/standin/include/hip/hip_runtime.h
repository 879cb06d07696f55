/* Kernels for the stand-in runtime. A kernel is a host function, which its stream's thread calls once for
 * each of its threads in turn; so there is no __syncthreads. Launch with hipLaunchKernelGGL. */
#ifndef HIP_STAND_IN_RUNTIME_H
#define HIP_STAND_IN_RUNTIME_H

#include "hip_runtime_api.h"

#ifdef __cplusplus
#include <functional>
#include <tuple>

#define HIP_STAND_IN 1
#define __global__
#define __device__
#define __host__

inline thread_local dim3 gridDim(0, 0, 0), blockDim(0, 0, 0), blockIdx(0, 0, 0), threadIdx(0, 0, 0);

namespace hip_stand_in {

using Kernel = std::function<void()>;

inline hipError_t launch(hipStream_t stream, Kernel kernel) {
    static const hipHostFn_t steps[] = {[](void *data) { (*static_cast<Kernel *>(data))(); },
                                        [](void *data) { delete static_cast<Kernel *>(data); }};
    void *data = new Kernel(std::move(kernel));
    return hipLaunchKernel(steps, 1, 1, &data, 0, stream);
}

template <class T> T on_device(T value) { return value; }
template <class T> T *on_device(T *pointer) { return static_cast<T *>(standInView((const void *)pointer)); }

template <class Visit> void for_each_index(dim3 &index, dim3 extent, Visit visit) {
    for (index.z = 0; index.z < extent.z; index.z++)
        for (index.y = 0; index.y < extent.y; index.y++)
            for (index.x = 0; index.x < extent.x; index.x++)
                visit();
}

} // namespace hip_stand_in

template <class... Parameters, class... Arguments>
void hipLaunchKernelGGL(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t, hipStream_t stream,
                        Arguments... arguments) {
    using namespace hip_stand_in;
    std::tuple<Parameters...> values(on_device(arguments)...);
    launch(stream, [=] {
        gridDim = grid, blockDim = block;
        for_each_index(blockIdx, grid,
                       [&] { for_each_index(threadIdx, block, [&] { std::apply(kernel, values); }); });
        gridDim = blockDim = dim3(0, 0, 0);
    });
}

#include "hip_atomics.h"
#endif

#endif
