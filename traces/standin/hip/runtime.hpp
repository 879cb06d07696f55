// What the files of the stand-in HIP runtime share.
#pragma once

#include <hip/hip_runtime_api.h>

#include <functional>

namespace standin {

// A number from the environment.
long setting(const char *variable, long otherwise);
// The ROCm release to behave as: 5, 6 or 7.
int rocm_major();
int current_device();

// Every call returns through this, which keeps the thread's last error.
hipError_t answer(hipError_t error);

using Work = std::function<void()>;
hipError_t enqueue(hipStream_t stream, Work work);
// As a kernel: it starts late, so that whoever assumes it has already run is wrong every time.
hipError_t enqueue_late(hipStream_t stream, Work work);
// These two fail, and spoil the capture, where a graph capture forbids them.
hipError_t wait_for_stream(hipStream_t stream);
hipError_t permit_unsafe_call();
enum { EVERY_DEVICE = -1 };
void wait_for_device(int device);
bool is_capturing(hipStream_t stream);

bool is_pageable(const void *pointer);
// False for another device's memory from HSA, which a device faults on until it is given access.
bool device_may_access(int device, const void *pointer);
// False if the bytes start in an allocation and end outside it.
bool stays_inside(const void *pointer, size_t bytes);

} // namespace standin
