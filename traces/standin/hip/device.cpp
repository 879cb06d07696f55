// Versions, devices and the last error.
#include "runtime.hpp"

#include <hsa/hsa_ext_amd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace {

std::atomic<bool> started;
thread_local hipError_t last_error;
thread_local int device_of_thread;

int device_count() { return standin::setting("HIP_STAND_IN_DEVICES", 1); }
bool is_device(int device) { return device >= 0 && device < device_count(); }

} // namespace

namespace standin {

long setting(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, nullptr, 0) : otherwise;
}

int rocm_major() {
    static const int major = setting("HIP_STAND_IN_ROCM", 6);
    return major;
}

int current_device() { return device_of_thread; }

// Before ROCm 7 the last error is the last call's result, so a call that succeeds erases it.
hipError_t answer(hipError_t error) {
    started = true;
    if (rocm_major() < 7 || (error != hipSuccess && error != hipErrorNotReady))
        last_error = error;
    return error;
}

} // namespace standin

using namespace standin;

// HIP starts the HSA runtime on its first call, and until then HSA answers that it is not initialised.
int hsa_system_get_info(int attribute, void *value) {
    enum { NOT_INITIALIZED = 0x100B, SVM_ACCESSIBLE_BY_DEFAULT = 0x202 };
    if (!started)
        return NOT_INITIALIZED;
    if (attribute == SVM_ACCESSIBLE_BY_DEFAULT)
        *static_cast<bool *>(value) = setting("HSA_XNACK", 0);
    return 0;
}

int hsa_agent_get_info(hsa_agent_t agent, int attribute, void *value) {
    enum { DEVICE = 17, BDFID = 0xA006 };
    uint32_t is_gpu = agent.handle != 0, location = agent.handle << 8;
    *static_cast<uint32_t *>(value) = attribute == DEVICE ? is_gpu : attribute == BDFID ? location : 0;
    return 0;
}

hipError_t hipInit(unsigned) { return answer(hipSuccess); }

hipError_t hipRuntimeGetVersion(int *version) {
    *version = rocm_major() == 5 ? 50731921 : rocm_major() == 6 ? 60342134 : 70051831;
    return answer(hipSuccess);
}

hipError_t hipDriverGetVersion(int *version) { return hipRuntimeGetVersion(version); }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipPeekAtLastError() { return last_error; }

const char *hipGetErrorString(hipError_t error) {
    thread_local char text[40];
    snprintf(text, sizeof text, "error %d of the HIP stand-in", error);
    return error == hipSuccess ? "no error" : text;
}

hipError_t hipGetDeviceCount(int *count) {
    *count = device_count();
    return answer(*count ? hipSuccess : hipErrorNoDevice);
}

hipError_t hipGetDevice(int *device) {
    *device = device_of_thread;
    return answer(hipSuccess);
}

hipError_t hipSetDevice(int device) {
    if (!is_device(device))
        return answer(hipErrorInvalidDevice);
    device_of_thread = device;
    return answer(hipSuccess);
}

hipError_t hipDeviceGetName(char *name, int length, hipDevice_t device) {
    snprintf(name, length, "HIP stand-in for an MI300");
    return answer(is_device(device) ? hipSuccess : hipErrorInvalidDevice);
}

hipError_t hipDeviceGetPCIBusId(char *id, int length, int device) {
    snprintf(id, length, "0000:%02x:00.0", device + 1);
    return answer(is_device(device) ? hipSuccess : hipErrorInvalidDevice);
}

hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest) {
    if (least)
        *least = 1;
    if (greatest)
        *greatest = -1;
    return answer(hipSuccess);
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    if (!is_device(device))
        return answer(hipErrorInvalidDevice);
    switch (attribute) {
    case hipDeviceAttributeHostNativeAtomicSupported:
        *value = setting("HIP_STAND_IN_HOST_ATOMICS", 1);
        return answer(hipSuccess);
    case hipDeviceAttributeConcurrentManagedAccess:
    case hipDeviceAttributeManagedMemory:
    case hipDeviceAttributeMultiprocessorCount:
        *value = 1;
        return answer(hipSuccess);
    case hipDeviceAttributeWarpSize:
        *value = 64;
        return answer(hipSuccess);
    }
    return answer(hipErrorInvalidValue);
}
