// Integers in the kind of memory that MEMORY names: device (the default), managed, pinned, malloc or registered.
// The stand-in also has hsa, which is on the last device, and hsa-host.
#pragma once

#include <hip/hip_runtime.h>
#include <mpi.h>
#ifdef HIP_STAND_IN
#include <hsa/hsa_ext_amd.h>
#endif

#include <cstdlib>
#include <string>
#include <vector>

#define _Noreturn [[noreturn]]
extern "C" {
#include "scenario.h"
}

using Values = std::vector<int>;

inline Values patterned(int count, int key) {
    Values values(count);
    fill(values.data(), count, key);
    return values;
}

class Array {
  public:
    int *data = nullptr;

    explicit Array(const Values &values) : count(values.size()) {
        size_t bytes = count * sizeof(int);
        int current;
        hipGetDevice(&current);
        expect("allocation", allocate(reinterpret_cast<void **>(&data), bytes));
        hipSetDevice(device(current));
        hipMemcpy(data, values.data(), bytes, hipMemcpyDefault);
        hipDeviceSynchronize();
        hipSetDevice(current);
    }
    explicit Array(int count) : Array(Values(count, BLANK)) {}
    Array(const Array &) = delete;
    ~Array() {
        if (kind == "registered")
            hipHostUnregister(data);
        if (kind == "malloc" || kind == "registered")
            free(data);
#ifdef HIP_STAND_IN
        else if (kind == "hsa" || kind == "hsa-host")
            hsa_amd_memory_pool_free(data);
#endif
        else
            kind == "pinned" ? hipHostFree(data) : hipFree(data);
    }

    Values read() const {
        Values values(count);
        int current;
        hipGetDevice(&current);
        hipSetDevice(device(current));
        hipMemcpy(values.data(), data, count * sizeof(int), hipMemcpyDefault);
        hipSetDevice(current);
        return values;
    }

  private:
    // The device that can copy it.
    int device(int current) const {
        int devices;
        hipGetDeviceCount(&devices);
        return kind == "hsa" ? devices - 1 : current;
    }

    bool allocate(void **out, size_t bytes) const {
#ifdef HIP_STAND_IN
        if (kind == "hsa" || kind == "hsa-host")
            return hsa_amd_memory_pool_allocate({kind == "hsa" ? device(0) + 1u : 0}, bytes, 0, out) == 0;
#endif
        if (kind == "malloc" || kind == "registered") {
            *out = malloc(bytes);
            return kind == "malloc" || hipHostRegister(*out, bytes, 0) == hipSuccess;
        }
        return hipSuccess == (kind == "pinned"    ? hipHostMalloc(out, bytes, 0)
                              : kind == "managed" ? hipMallocManaged(out, bytes, hipMemAttachGlobal)
                                                  : hipMalloc(out, bytes));
    }

    const size_t count;
    const std::string kind = getenv("MEMORY") ? getenv("MEMORY") : "device";
};
