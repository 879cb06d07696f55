/* All that differs between CUDA's driver and HIP's runtime. Nothing here links to either. */
#ifndef VERBATIM_DEVICE_VENDOR_H
#define VERBATIM_DEVICE_VENDOR_H

#include "stream.h"

/* Calls that take the same arguments from both: our name, CUDA's, HIP's, and the parameters. */
/* clang-format off */
#define VENDOR_CALLS(X)                                                                                      \
    X(version, cuDriverGetVersion, hipRuntimeGetVersion, int *)                                              \
    X(device_name, cuDeviceGetName, hipDeviceGetName, char *, int, int)                                      \
    X(device_bus, cuDeviceGetPCIBusId, hipDeviceGetPCIBusId, char *, int, int)                               \
    X(allocate_pinned, cuMemHostAlloc, hipHostMalloc, void **, size_t, unsigned)                             \
    X(create_stream, cuStreamCreateWithPriority, hipStreamCreateWithPriority, void **, unsigned, int)        \
    X(query_stream, cuStreamQuery, hipStreamQuery, void *)                                                   \
    X(stream_flags, cuStreamGetFlags, hipStreamGetFlags, void *, unsigned *)                                 \
    X(graph_status, cuStreamIsCapturing, hipStreamIsCapturing, void *, int *)                                \
    X(create_event, cuEventCreate, hipEventCreateWithFlags, void **, unsigned)                               \
    X(record_event, cuEventRecord, hipEventRecord, void *, void *)                                           \
    X(query_event, cuEventQuery, hipEventQuery, void *)

/* We can do without these. */
#define VENDOR_OPTIONAL_CALLS(X)                                                                             \
    X(swap_graph_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode, int *)         \
    X(load_module, cuModuleLoadData, hipModuleLoadData, void **, const void *)                               \
    X(find_function, cuModuleGetFunction, hipModuleGetFunction, void **, void *, const char *)               \
    X(launch, cuLaunchKernel, hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned,         \
      unsigned, unsigned, unsigned, void *, void **, void **)
/* clang-format on */

/* Both give these the same values. */
enum {
    VENDOR_NOT_READY = 600,
    VENDOR_REFUSED_FOR_GRAPH = 900,
    VENDOR_IN_IMPLICIT_GRAPH = 906,
    VENDOR_PINNED_PORTABLE_MAPPED = 3,
    VENDOR_STREAM_NON_BLOCKING = 1,
    VENDOR_EVENT_UNTIMED = 2,
    VENDOR_GRAPH_MODE_RELAXED = 2,
};
#define VENDOR_LEGACY_STREAM ((void *)1)
#define VENDOR_THREAD_STREAM ((void *)2)

static inline gpu_context gpu_context_at(struct gpu_place place) {
    return place.context ? (gpu_context)place.context : (gpu_context)(place.ordinal + 1);
}

struct pointer_facts {
    uintptr_t start, end; /* of its allocation */
    enum memory memory;
    uint64_t serial;
    struct gpu_place place;
    bool same_on_device; /* a kernel knows it by this address */
};

enum gpu_module { MODULE_DIGEST, MODULE_READING, MODULE_COUNT };

struct vendor {
    const char *name;
    const char *landmark; /* a function that shows that the library is loaded */

    bool (*bind)(void);
    /* Whether the program has started it. Asking does not. */
    bool (*is_running)(void);
    /* The thread's last error is set aside before our calls, and put back after them. */
    int (*take_error)(void);
    void (*restore_error)(int);

    /* False for memory that it does not know. */
    bool (*describe)(uintptr_t address, struct pointer_facts *facts);
    /* The slice around an address that is backed by memory. */
    int (*mapped_range)(uintptr_t *start, size_t *size, uintptr_t address);
    /* Whether a kernel can use memory that the program has not pinned. */
    bool (*accesses_pageable_memory)(void);
    /* Whether processes that share a device are known to take turns on it. It may be NULL. */
    bool (*slices_time)(int ordinal);
    /* The context of a stream that the program made, or the current one for NULL. It works before `bind`. */
    gpu_context (*context_of)(void *stream);
    bool (*current_place)(struct gpu_place *place);
    /* Where the program's work on a device runs. False if it has none there. */
    bool (*place_of)(int ordinal, struct gpu_place *place);
    bool (*push_place)(struct gpu_place place, int *undo);
    void (*pop_place)(int undo);
    int (*stream_priority)(void); /* for our own streams, if not the default */
    int (*copy)(void *to, uintptr_t from, size_t length, void *stream);
    /* A module of ours for the current place, or NULL. The caller frees it. */
    char *(*module_image)(enum gpu_module module);
    void (*format_version)(int version, char *text, size_t size);

#define X(name, cuda, hip, ...) int (*name)(__VA_ARGS__);
    VENDOR_CALLS(X)
    VENDOR_OPTIONAL_CALLS(X)
#undef X
};

extern struct vendor vendor_cuda, vendor_hip;

/* Defines a string that holds some files of this folder, one after another. */
#define VENDOR_FILE(name) ".incbin \"capture/recorder/device/" name "\"\n"
#define VENDOR_EMBED(symbol, files)                                                                          \
    __asm__(".pushsection .rodata\n" #symbol ": " files ".byte 0\n.popsection");                             \
    extern const char symbol[] __attribute__((visibility("hidden")))

/* Looks for libraries that were loaded since the last time. Returns whether any vendor's is. */
bool vendor_search(void);

/* When to search again. Whoever learns that a module has been loaded sets it to 0, and needs no lock. */
extern _Atomic int64_t vendor_next_search;

static inline bool vendor_search_is_due(void) {
    return recorder.now >= atomic_load_explicit(&vendor_next_search, memory_order_relaxed);
}

/* The vendor, if its library is loaded and the program has started it; or NULL. */
struct vendor *vendor_running(enum vendor_id id);

/* Whether kernels can write what we take for the host's own memory. */
bool vendor_kernels_write_host_memory(void);

/* Says that some memory is pinned though it cannot be told from the host's own. */
void vendor_note_unbounded_pinning(void);

/* The thread's state while it makes calls of ours. The recorder must not fail during a visit. */
struct visit {
    struct vendor *vendor;
    int error, graph_mode, undo;
    bool placed;
};

void vendor_enter(struct vendor *vendor, struct visit *visit);

/* Makes a place current for the rest of the visit, and lets us work while a graph is being built. */
bool vendor_go(struct visit *visit, struct gpu_place place);
void vendor_leave(struct visit *visit);

extern bool vendor_any_loaded;

/* Set while this thread's calls are ours and not the program's. It needs no lock. */
extern __thread __attribute__((tls_model("initial-exec"))) bool vendor_visiting;

/* abi_find, for a function that we may interpose. It needs no lock. */
void *vendor_find(const char *name);

/* The same, found once, as a function with these parameters. */
#define VENDOR_FUNCTION(name, ...)                                                                           \
    ({                                                                                                       \
        static void *_Atomic found;                                                                          \
        if (!found)                                                                                          \
            found = vendor_find(#name);                                                                      \
        (int (*)(__VA_ARGS__)) found;                                                                        \
    })

/* What hipGetLastError or hipPeekAtLastError must return for what it got. It needs no lock. */
int hip_programs_error(int error, bool clears);

#endif
