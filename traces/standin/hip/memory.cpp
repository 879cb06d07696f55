// Allocations and pointer queries. Device memory is mapped twice: at its device address, which the host may
// be denied, and at a view that the stand-in's own copies and kernels use.
#include "runtime.hpp"

#include <hsa/hsa_ext_amd.h>

#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <optional>
#include <sys/mman.h>
#include <unistd.h>

using namespace standin;

namespace {

enum class Kind { device, managed, pinned, registered };

struct Allocation {
    char *base, *view;
    size_t bytes;
    Kind kind;
    unsigned flags;
    int file = -1;
    int device = current_device();
    unsigned id = 0;
    bool from_hsa = false;
};

struct SharedHandle {
    int process, file;
    size_t bytes;
};

// Never destroyed: streams and exit handlers may outlive static destructors.
auto &lock = *new std::mutex;
auto &allocations = *new std::map<const void *, Allocation>;

std::optional<Allocation> find(const void *pointer) {
    std::lock_guard guard(lock);
    auto next = allocations.upper_bound(pointer);
    if (next == allocations.begin())
        return {};
    const Allocation &found = std::prev(next)->second;
    return pointer < found.base + found.bytes ? std::optional(found) : std::nullopt;
}

hipError_t add(void **pointer, Allocation allocation) {
    if (allocation.base == MAP_FAILED || allocation.view == MAP_FAILED)
        return hipErrorOutOfMemory;
    static unsigned count;
    std::lock_guard guard(lock);
    allocation.id = ++count;
    allocations.insert_or_assign(*pointer = allocation.base, allocation);
    return hipSuccess;
}

char *map(size_t bytes, int access, int file) {
    return static_cast<char *>(
        mmap(nullptr, bytes, access, file < 0 ? MAP_PRIVATE | MAP_ANON : MAP_SHARED, file, 0));
}

hipError_t map_device_memory(void **pointer, size_t bytes, unsigned flags, int file) {
    char *view = map(bytes, PROT_READ | PROT_WRITE, file);
    char *base = setting("HIP_STAND_IN_PROTECT", 0) ? map(bytes, PROT_NONE, file) : view;
    return add(pointer, {base, view, bytes, Kind::device, flags, file});
}

hipError_t allocate(void **pointer, size_t bytes, Kind kind, unsigned flags) {
    *pointer = nullptr;
    if (hipError_t error = permit_unsafe_call(); error || bytes == 0)
        return error;
    if (kind != Kind::device) {
        char *base = map(bytes, PROT_READ | PROT_WRITE, -1);
        return add(pointer, {base, base, bytes, kind, flags});
    }
    int file = memfd_create("hip-stand-in", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, bytes) != 0)
        return hipErrorOutOfMemory;
    return map_device_memory(pointer, bytes, flags, file);
}

// As in HIP, freeing waits for every device.
hipError_t release(void *pointer) {
    if (hipError_t error = permit_unsafe_call(); error || !pointer)
        return error;
    auto found = find(pointer);
    if (!found || found->base != pointer)
        return hipErrorInvalidValue;
    wait_for_device(EVERY_DEVICE);
    {
        std::lock_guard guard(lock);
        allocations.erase(pointer);
    }
    if (found->kind != Kind::registered)
        munmap(found->base, found->bytes);
    if (found->view != found->base)
        munmap(found->view, found->bytes);
    if (found->file >= 0)
        close(found->file);
    return hipSuccess;
}

hipMemoryType memory_type(Kind kind) {
    bool old = rocm_major() < 6;
    return hipMemoryType(kind == Kind::device    ? (old ? 1 : 2)
                         : kind == Kind::managed ? (old ? 4 : 3)
                                                 : (old ? 0 : 1));
}

template <class T> hipError_t give(void *to, T value) {
    memcpy(to, &value, sizeof value);
    return answer(hipSuccess);
}

} // namespace

bool standin::is_pageable(const void *pointer) { return !find(pointer); }

bool standin::device_may_access(int device, const void *pointer) {
    auto found = find(pointer);
    return !found || !found->from_hsa || found->kind != Kind::device || found->device == device;
}

bool standin::stays_inside(const void *pointer, size_t bytes) {
    auto found = find(pointer);
    return !found || bytes <= size_t(found->base + found->bytes - static_cast<const char *>(pointer));
}

void *standInView(const void *pointer) {
    auto found = find(pointer);
    return found ? found->view + (static_cast<const char *>(pointer) - found->base)
                 : const_cast<void *>(pointer);
}

hipError_t hipMalloc(void **pointer, size_t bytes) {
    return answer(allocate(pointer, bytes, Kind::device, 0));
}

hipError_t hipExtMallocWithFlags(void **pointer, size_t bytes, unsigned flags) {
    return answer(allocate(pointer, bytes, Kind::device, flags));
}

hipError_t hipMallocManaged(void **pointer, size_t bytes, unsigned flags) {
    return answer(allocate(pointer, bytes, Kind::managed, flags));
}

hipError_t hipHostMalloc(void **pointer, size_t bytes, unsigned flags) {
    return answer(allocate(pointer, bytes, Kind::pinned, flags));
}

hipError_t hipHostRegister(void *pointer, size_t bytes, unsigned flags) {
    char *base = static_cast<char *>(pointer);
    return answer(find(pointer) ? hipErrorInvalidValue
                                : add(&pointer, {base, base, bytes, Kind::registered, flags}));
}

hipError_t hipHostUnregister(void *pointer) {
    return answer(find(pointer) ? release(pointer) : hipErrorHostMemoryNotRegistered);
}

hipError_t hipHostGetDevicePointer(void **device_pointer, void *pointer, unsigned) {
    return find(pointer) ? give(device_pointer, pointer) : answer(hipErrorInvalidValue);
}

// A device variable is a host variable, since kernels are host functions.
hipError_t hipGetSymbolAddress(void **pointer, const void *symbol) { return give(pointer, symbol); }

hipError_t hipFree(void *pointer) { return answer(release(pointer)); }
hipError_t hipHostFree(void *pointer) { return answer(release(pointer)); }

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer) {
    void *address = const_cast<void *>(pointer);
    auto found = find(pointer);
    if (!found) {
        *attributes = {hipMemoryType(0), -2, nullptr, nullptr, 0, 0};
        return answer(rocm_major() < 6 ? hipErrorInvalidValue : hipSuccess);
    }
    if (found->from_hsa) {
        *attributes = {memory_type(Kind::device), 0, address, nullptr, 0, 0};
        return answer(hipSuccess);
    }
    void *on_host = found->kind == Kind::device ? nullptr : address;
    *attributes = {memory_type(found->kind),     found->device, address, on_host,
                   found->kind == Kind::managed, found->flags};
    return answer(hipSuccess);
}

hipError_t hipPointerGetAttribute(void *value, hipPointer_attribute attribute, hipDeviceptr_t pointer) {
    auto found = find(pointer);
    if (!found)
        return answer(hipErrorInvalidValue);
    switch (attribute) {
    case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return give(value, memory_type(found->kind));
    case HIP_POINTER_ATTRIBUTE_BUFFER_ID:
        return give(value, found->id);
    case HIP_POINTER_ATTRIBUTE_IS_MANAGED:
        return give(value, unsigned(found->kind == Kind::managed));
    case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return give(value, found->device);
    case HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        return give(value, found->base);
    case HIP_POINTER_ATTRIBUTE_RANGE_SIZE:
        return give(value, uint32_t(found->bytes)); // HIP stores only 32 bits here
    }
    return answer(hipErrorInvalidValue);
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *bytes, hipDeviceptr_t pointer) {
    auto found = find(pointer);
    if (!found)
        return answer(hipErrorNotFound);
    // As in HIP, all of HSA's memory is one allocation, and registered memory has no base.
    *base = found->from_hsa                   ? reinterpret_cast<void *>(0x100)
            : found->kind == Kind::registered ? nullptr
                                              : found->base;
    return give(bytes, found->from_hsa ? SIZE_MAX : found->bytes);
}

int hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t bytes, uint32_t, void **pointer) {
    if (hipError_t error = allocate(pointer, bytes, pool.handle ? Kind::device : Kind::pinned, 0))
        return error;
    std::lock_guard guard(lock);
    Allocation &allocation = allocations.at(*pointer);
    allocation.from_hsa = true;
    allocation.device = int(pool.handle) - 1;
    return 0;
}

int hsa_amd_memory_pool_free(void *pointer) { return release(pointer); }

int hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *info, void *(*)(size_t), uint32_t *,
                         hsa_agent_t **) {
    auto found = find(pointer);
    *info = {};
    if (found) {
        hsa_agent_t owner = {found->kind == Kind::device ? found->device + 1u : 0};
        *info = {sizeof *info, 1, found->base, found->base, found->bytes, nullptr, owner};
    }
    return 0;
}

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *pointer) {
    auto found = find(pointer);
    if (!found || found->kind != Kind::device)
        return answer(hipErrorInvalidDevicePointer);
    return give(handle, SharedHandle{getpid(), found->file, found->bytes});
}

hipError_t hipIpcOpenMemHandle(void **pointer, hipIpcMemHandle_t handle, unsigned) {
    SharedHandle shared;
    memcpy(&shared, &handle, sizeof shared);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", shared.process, shared.file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    return answer(file < 0 ? hipErrorInvalidHandle : map_device_memory(pointer, shared.bytes, 0, file));
}

hipError_t hipIpcCloseMemHandle(void *pointer) { return answer(release(pointer)); }
