/* Follows the program's pinned and managed allocations, and gives each device that it uses a log. */
#ifndef VERBATIM_ATOMICS_ALLOCATION_H
#define VERBATIM_ATOMICS_ALLOCATION_H
#pragma GCC system_header

#include <stddef.h>

#include "device_state.h"

namespace verbatim_atomics {

typedef VERBATIM_GPU(Error_t) Error;
typedef VERBATIM_GPU(Stream_t) Stream;
enum Kind { PINNED, REGISTERED, MANAGED };

/* While this lives, our calls neither spoil a graph capture nor leave an error for the program to find. */
class Visit {
    Locked locked;
    VERBATIM_GPU(StreamCaptureMode) mode = VERBATIM_GPU(StreamCaptureModeRelaxed);
    bool was_clean = !VERBATIM_GPU(PeekAtLastError)();

  public:
    Visit() { (void)VERBATIM_GPU(ThreadExchangeStreamCaptureMode)(&mode); }
    ~Visit() {
        (void)VERBATIM_GPU(ThreadExchangeStreamCaptureMode)(&mode);
        if (was_clean)
            (void)VERBATIM_GPU(GetLastError)();
    }
};

inline Error copy_to_device(void *to, const void *from, size_t bytes, void *stream) {
    Error error =
        VERBATIM_GPU(MemcpyAsync)(to, from, bytes, VERBATIM_GPU(MemcpyHostToDevice), (Stream)stream);
    return error ? error : VERBATIM_GPU(StreamSynchronize)((Stream)stream);
}

inline void publish_ranges() {
    const verbatim_ranges *ranges = One<>::program.recorder->ranges;
    for (auto &device : One<>::program.devices)
        if (device.state)
            (void)copy_to_device(&((DeviceState *)device.state)->ranges, ranges,
                                 sizeof ranges->count + ranges->count * sizeof *ranges->slots, device.stream);
}

inline verbatim_log *open_log(int device) {
    int native = 0, concurrent = 0, is_hip = 0;
#ifdef VERBATIM_CUDA
    (void)cudaDeviceGetAttribute(&native, cudaDevAttrHostNativeAtomicSupported, device);
    (void)cudaDeviceGetAttribute(&concurrent, cudaDevAttrConcurrentManagedAccess, device);
#else
    /* Unless it migrates pages on a fault, HIP keeps managed memory on the host as it does pinned memory. */
    (void)hipDeviceGetAttribute(&native, hipDeviceAttributeHostNativeAtomicSupported, device);
    concurrent = native;
    is_hip = 1;
#endif
    return One<>::program.recorder->open_log(is_hip, device, native, concurrent);
}

inline Error set_up(int ordinal) {
    verbatim_log *log = open_log(ordinal);
    if (!log)
        return VERBATIM_GPU(Success);
    struct {
        void *log;
        uint64_t capacity;
    } head = {nullptr, log->capacity};
    Stream stream;
    void *state;
    Error error;
    if ((error = VERBATIM_GPU(HostRegister)(log, sizeof *log + log->capacity * sizeof(verbatim_entry),
                                            VERBATIM_GPU(HostRegisterMapped))) ||
        (error = VERBATIM_GPU(HostGetDevicePointer)(&head.log, log, 0)) ||
        (error = VERBATIM_GPU(StreamCreateWithFlags)(&stream, VERBATIM_GPU(StreamNonBlocking))) ||
        (error = VERBATIM_GPU(Malloc)(&state, sizeof(DeviceState))) ||
        (error = VERBATIM_GPU(MemsetAsync)(state, 0, sizeof(DeviceState), stream)) ||
        (error = copy_to_device(state, &head, sizeof head, stream)))
        return error;
    One<>::program.devices[ordinal].state = state;
    One<>::program.devices[ordinal].stream = stream;
    publish_ranges();
    return error;
}

inline void attach_current_device() {
    Program &program = One<>::program;
    int ordinal;
    if (!program.units || VERBATIM_GPU(GetDevice)(&ordinal) || ordinal >= VERBATIM_DEVICES)
        return;
    auto &device = program.devices[ordinal];
    if (!device.tried) {
        device.tried = true;
        if (Error error = set_up(ordinal))
            program.recorder->report_unattached(ordinal, VERBATIM_GPU(GetErrorString)(error));
    }
    for (Unit *unit = program.units; unit && device.state; unit = unit->next) {
        void *variable;
        if (!(unit->attached >> ordinal & 1) && unit->locate(&variable))
            (void)copy_to_device(variable, &device.state, sizeof device.state, device.stream);
        unit->attached |= 1ull << ordinal;
    }
}

inline Error after_allocating(Error error, const void *pointer_out, size_t bytes, Kind kind,
                              bool incoherent = false) {
    if (error || !One<>::program.recorder || !bytes)
        return error;
    Visit visit;
    void *on_host, *on_device;
    memcpy(&on_host, pointer_out, sizeof on_host);
    if (kind != REGISTERED || VERBATIM_GPU(HostGetDevicePointer)(&on_device, on_host, 0))
        on_device = on_host;
    One<>::program.recorder->allocated({(uint64_t)on_host, (uint64_t)on_device, bytes, 0}, kind == MANAGED,
                                       incoherent);
    publish_ranges();
    attach_current_device();
    return error;
}

/* Kernels may use the memory until the free has waited for them, and by then its address may have a new
 * owner. */
inline Error release(Error (*free)(void *), void *pointer) {
    const verbatim_range *range = range_of(pointer);
    uint64_t handle = range ? range->handle : 0;
    Error error = free(pointer);
    if (!error && handle) {
        Visit visit;
        One<>::program.recorder->freed(handle);
        publish_ranges();
    }
    return error;
}

inline Error set_device(int ordinal) {
    Error error = VERBATIM_GPU(SetDevice)(ordinal);
    if (!error && One<>::program.recorder) {
        Visit visit;
        attach_current_device();
    }
    return error;
}

inline Error reset_device() {
    int ordinal;
    if (One<>::program.recorder && !VERBATIM_GPU(GetDevice)(&ordinal) && ordinal < VERBATIM_DEVICES) {
        Locked locked;
        One<>::program.devices[ordinal] = {};
        for (Unit *unit = One<>::program.units; unit; unit = unit->next)
            unit->attached &= ~(1ull << ordinal);
    }
    return VERBATIM_GPU(DeviceReset)();
}

template <class T>
Error malloc_managed(T **pointer, size_t bytes, unsigned flags = VERBATIM_GPU(MemAttachGlobal)) {
    return after_allocating(VERBATIM_GPU(MallocManaged)((void **)pointer, bytes, flags), pointer, bytes,
                            MANAGED);
}

inline Error host_register(void *pointer, size_t bytes, unsigned flags) {
    return after_allocating(VERBATIM_GPU(HostRegister)(pointer, bytes, flags), &pointer, bytes, REGISTERED);
}

template <class T> Error host_malloc(T **pointer, size_t bytes, unsigned flags = 0) {
#ifdef VERBATIM_CUDA
    return after_allocating(cudaHostAlloc((void **)pointer, bytes, flags), pointer, bytes, PINNED);
#else
    return after_allocating(hipHostMalloc((void **)pointer, bytes, flags), pointer, bytes, PINNED,
                            flags & hipHostMallocNonCoherent);
#endif
}

} // namespace verbatim_atomics

/* Only calls are replaced, so that a program can still take these functions' addresses. */
#ifdef VERBATIM_CUDA
#define cudaMallocManaged(...) verbatim_atomics::malloc_managed(__VA_ARGS__)
#define cudaMallocHost(...) verbatim_atomics::host_malloc(__VA_ARGS__)
#define cudaHostAlloc(...) verbatim_atomics::host_malloc(__VA_ARGS__)
#define cudaHostRegister(...) verbatim_atomics::host_register(__VA_ARGS__)
#define cudaFree(...) verbatim_atomics::release(::cudaFree, __VA_ARGS__)
#define cudaFreeHost(...) verbatim_atomics::release(::cudaFreeHost, __VA_ARGS__)
#define cudaHostUnregister(...) verbatim_atomics::release(::cudaHostUnregister, __VA_ARGS__)
#define cudaSetDevice(...) verbatim_atomics::set_device(__VA_ARGS__)
#define cudaDeviceReset() verbatim_atomics::reset_device()
#else
#define hipMallocManaged(...) verbatim_atomics::malloc_managed(__VA_ARGS__)
#define hipHostMalloc(...) verbatim_atomics::host_malloc(__VA_ARGS__)
#define hipMallocHost(...) verbatim_atomics::host_malloc(__VA_ARGS__)
#define hipHostAlloc(...) verbatim_atomics::host_malloc(__VA_ARGS__)
#define hipHostRegister(...) verbatim_atomics::host_register(__VA_ARGS__)
#define hipFree(...) verbatim_atomics::release(::hipFree, __VA_ARGS__)
#define hipHostFree(...) verbatim_atomics::release(::hipHostFree, __VA_ARGS__)
#define hipFreeHost(...) verbatim_atomics::release(::hipHostFree, __VA_ARGS__)
#define hipHostUnregister(...) verbatim_atomics::release(::hipHostUnregister, __VA_ARGS__)
#define hipSetDevice(...) verbatim_atomics::set_device(__VA_ARGS__)
#define hipDeviceReset() verbatim_atomics::reset_device()
#endif

#endif
