/* One interface to CUDA's driver and HIP's runtime. Nothing here links to either: their functions are
 * looked up once the program has loaded them. */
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

/* CUDA and HIP give these constants the same values. */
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

/* What a GPU runtime says about an address. */
struct pointer_facts {
    uintptr_t start, end; /* of its allocation */
    enum memory memory;
    uint64_t serial; /* the runtime's id for the allocation */
    struct gpu_place place;
    bool same_on_device; /* a kernel can use the host's address for it */
};

enum gpu_module { MODULE_DIGEST, MODULE_READING, MODULE_COUNT };

struct vendor {
    const char *name;
    const char *marker_symbol; /* a function that shows that the library is loaded */

    bool (*bind)(void);
    /* Whether the program has initialised the runtime. Asking does not initialise it. */
    bool (*is_running)(void);
    /* Save and restore the thread's last error, around the recorder's own calls. Both are NULL for CUDA. */
    int (*take_error)(void);
    void (*restore_error)(int);

    /* Returns false for memory that the runtime does not know. */
    bool (*describe)(uintptr_t address, struct pointer_facts *facts);
    /* Finds the range around an address that is backed by memory. */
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
    /* Make a place the thread's current one, and undo that. */
    bool (*push_place)(struct gpu_place place, int *undo);
    void (*pop_place)(int undo);
    int (*stream_priority)(void); /* for the recorder's own streams; may be NULL */
    int (*copy)(void *to, uintptr_t from, size_t length, void *stream);
    /* The code of one of the recorder's modules for the current device, or NULL. The caller frees it. */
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

/* Looks for GPU runtimes among the libraries that were loaded since the last search. Returns whether any
 * runtime is loaded. */
bool vendor_search(void);

/* The time of the next search. Whoever learns that a module has been loaded sets it to 0, and needs no
 * lock. */
extern _Atomic int64_t vendor_next_search;

static inline bool vendor_search_is_due(void) {
    return recorder.now >= atomic_load_explicit(&vendor_next_search, memory_order_relaxed);
}

/* The vendor, if its library is loaded and the program has started it; or NULL. */
struct vendor *vendor_running(enum vendor_id id);

/* The runtimes' destructors are about to run, so they must not be called again. One that was running is
 * "gone" from then on: its memory may remain, but cannot be told from the host's. */
void vendor_withdraw_all(void);
bool vendor_any_gone(void);

/* Stops the recording if a runtime is gone. */
void vendor_refuse_if_gone(void);

/* Whether kernels can write memory that the recorder takes for ordinary host memory. */
bool vendor_kernels_write_host_memory(void);

/* Notes that the program has pinned memory whose bounds are not known, so that it cannot be told from
 * ordinary host memory. */
void vendor_note_unbounded_pinning(void);

/* A vendor scope is the span from vendor_enter to vendor_leave, in which a thread makes GPU calls for the
 * recorder. The hooks ignore those calls. This holds what vendor_leave must restore for the program: the
 * last error, the current device and the stream capture mode. So recorder_fail must not be called in a
 * vendor scope. */
struct vendor_scope {
    struct vendor *vendor;
    int error, graph_mode, undo;
    bool placed;
};

void vendor_enter(struct vendor *vendor, struct vendor_scope *scope);

/* Makes a place current for the rest of the scope. It also relaxes the stream capture mode, so that the
 * recorder's calls are allowed while the program builds a graph. */
bool vendor_make_current(struct vendor_scope *scope, struct gpu_place place);
void vendor_leave(struct vendor_scope *scope);

extern bool vendor_any_loaded;

/* Set while this thread's GPU calls are the recorder's and not the program's. It needs no lock. */
extern __thread __attribute__((tls_model("initial-exec"))) bool vendor_is_in_scope;

/* Like abi_find, but the recorder's dlsym does not wrap the result. It needs no lock. */
void *vendor_find(const char *name);

/* The same, looked up once and cast to a function with these parameters. */
#define VENDOR_FUNCTION(name, ...)                                                                           \
    ({                                                                                                       \
        static void *_Atomic found;                                                                          \
        if (!found)                                                                                          \
            found = vendor_find(#name);                                                                      \
        (int (*)(__VA_ARGS__)) found;                                                                        \
    })

/* Turns the result of hipGetLastError or hipPeekAtLastError into what the program would have got without
 * the recorder. See hip.c. It needs no lock. */
int hip_programs_error(int error, bool clears);

#endif
