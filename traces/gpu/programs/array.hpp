// Integers in the kind of memory that MEMORY names: device (the default), managed or pinned.
#pragma once

#include <hip/hip_runtime.h>
#include <mpi.h>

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
        void **out = reinterpret_cast<void **>(&data);
        size_t bytes = count * sizeof(int);
        expect("allocation",
               hipSuccess == (kind == "pinned"    ? hipHostMalloc(out, bytes, 0)
                              : kind == "managed" ? hipMallocManaged(out, bytes, hipMemAttachGlobal)
                                                  : hipMalloc(out, bytes)));
        hipMemcpy(data, values.data(), bytes, hipMemcpyDefault);
        hipDeviceSynchronize();
    }
    explicit Array(int count) : Array(Values(count, BLANK)) {}
    Array(const Array &) = delete;
    ~Array() { kind == "pinned" ? hipHostFree(data) : hipFree(data); }

    Values read() const {
        Values values(count);
        hipMemcpy(values.data(), data, count * sizeof(int), hipMemcpyDefault);
        return values;
    }

  private:
    const size_t count;
    const std::string kind = getenv("MEMORY") ? getenv("MEMORY") : "device";
};
