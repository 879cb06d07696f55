/* Logs the atomics that kernels and host threads make on pinned and managed memory. Force it into each file
 * of a HIP or CUDA program:
 *
 *     nvcc -include verbatim_atomics.h ...
 *
 * It needs C++11, and does nothing in C. Unless the program is being recorded, each atomic only tests a null
 * pointer first. docs/gpu.md has the rest. */
#ifndef VERBATIM_ATOMICS_H
#define VERBATIM_ATOMICS_H
#ifdef __cplusplus

#include "program.h"

/* This comes before the vendor's headers, since those include <atomic>. */
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
#include "host.h"
#endif

#if defined(__CUDACC__) ||                                                                                   \
    (!defined(__HIPCC__) && !defined(__HIP_PLATFORM_AMD__) && __has_include(<cuda_runtime.h>))
#include <cuda_runtime.h>
#define VERBATIM_GPU(name) cuda##name
#define VERBATIM_CUDA 1
#elif defined(__HIPCC__) || defined(__HIP_PLATFORM_AMD__)
#include <hip/hip_runtime.h>
#define VERBATIM_GPU(name) hip##name
#endif

#if defined(__CUDACC__) || defined(__HIPCC__)
#include "kernel.h"
#endif
#ifdef VERBATIM_GPU
#include "allocation.h"
#endif

#endif
#endif
