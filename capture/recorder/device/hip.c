/* The vendor interface for AMD's HIP runtime, as in ROCm 5, 6 and 7. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hsa.h"
#include "vendor.h"

enum {
    MAJOR = 10000000, /* in a version number */
    MINOR = 100000,
    ERROR_INVALID_DEVICE = 101,
    ATTRIBUTE_BUFFER_ID = 7,
    COPY_DEFAULT = 4,
    UNCHANGED = -1,
    NO_DEVICE = -1,
};

struct pointer_attributes {
    int type, device;
    uintptr_t on_device, on_host;
    int managed;
    unsigned flags;
};

/* clang-format off */
#define HIP_CALLS(X)                                                                                         \
    X(hipPointerGetAttributes, struct pointer_attributes *, uintptr_t)                                       \
    X(hipPointerGetAttribute, void *, int, uintptr_t)                                                        \
    X(hipMemGetAddressRange, uintptr_t *, size_t *, uintptr_t)                                               \
    X(hipGetDeviceCount, int *)                                                                              \
    X(hipGetDevice, int *)                                                                                   \
    X(hipDeviceGetStreamPriorityRange, int *, int *)                                                         \
    X(hipSetDevice, int)                                                                                     \
    X(hipGetLastError, void)                                                                                 \
    X(hipMemcpyAsync, void *, uintptr_t, size_t, int, void *)

#define COMPILER_CALLS(X)                                                                                    \
    X(hiprtcCreateProgram, void **, const char *, const char *, int, const char **, const char **)           \
    X(hiprtcCompileProgram, void *, int, const char **)                                                      \
    X(hiprtcGetCodeSize, void *, size_t *)                                                                   \
    X(hiprtcGetCode, void *, char *)                                                                         \
    X(hiprtcDestroyProgram, void **)
/* clang-format on */

static struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    HIP_CALLS(X)
    COMPILER_CALLS(X)
#undef X
} runtime;

#define FIND(name, ...) &&(runtime.name = vendor_find(#name))

static bool bind(void) {
    hsa_bind();
    return true HIP_CALLS(FIND);
}

static int major_version(void) {
    static int version;
    if (!version)
        vendor_hip.version(&version);
    return version / MAJOR;
}

/* Up to ROCm 6, every call overwrites the last error, and no call sets it to a chosen value. To restore
 * the program's error, we keep it here and cause ERROR_INVALID_DEVICE in its place. Later calls overwrite
 * or keep that just as they would have the program's, and hip_programs_error translates it back when the
 * program asks. */
static __thread __attribute__((tls_model("initial-exec"))) int displaced_error;

int hip_programs_error(int error, bool clears) {
    if (error == ERROR_INVALID_DEVICE && displaced_error)
        error = displaced_error;
    if (clears)
        displaced_error = 0;
    return error;
}

static int take_error(void) { return hip_programs_error(runtime.hipGetLastError(), true); }

static void restore_error(int error) {
    if (error)
        runtime.hipSetDevice(-1);
    else
        runtime.hipGetLastError();
    displaced_error = error;
}

/* The size that HIP reports for memory that was allocated through HSA, as OpenMP's device memory is. HIP
 * also places all such memory on device 0. */
#define FROM_HSA SIZE_MAX

static int mapped_range(uintptr_t *start, size_t *size, uintptr_t address) {
    int error = runtime.hipMemGetAddressRange(start, size, address);
    struct hsa_allocation allocation;
    if (error || *size != FROM_HSA)
        return error;
    if (!hsa_describe(address, &allocation))
        return -1;
    *start = allocation.start;
    *size = allocation.size;
    return 0;
}

/* Returns the one device with a PCI address, or NO_DEVICE. The partitions of a GPU share its address, and
 * a read from the wrong one may end the job. */
static int only_device_on(const char *bus) {
    int count = 0, found = NO_DEVICE, matches = 0;
    runtime.hipGetDeviceCount(&count);
    for (int ordinal = 0; *bus && ordinal < count; ordinal++) {
        char its_bus[32] = "";
        vendor_hip.device_bus(its_bus, sizeof its_bus - 1, ordinal);
        if (strncmp(its_bus, bus, strlen(bus)) == 0) {
            found = ordinal;
            matches++;
        }
    }
    return matches == 1 ? found : NO_DEVICE;
}

/* If HSA does not know the address either, it is described as device memory on no device: the host must
 * not touch it, and the recorder cannot read it. */
static struct pointer_facts describe_from_hsa(uintptr_t address) {
    struct hsa_allocation allocation;
    if (!hsa_describe(address, &allocation))
        allocation = (struct hsa_allocation){.start = address, .size = 1};
    struct pointer_facts facts = {.start = allocation.start,
                                  .end = allocation.start + allocation.size,
                                  .memory = allocation.on_host ? MEMORY_PINNED : MEMORY_DEVICE,
                                  .same_on_device =
                                      !allocation.on_host}; /* a GPU may not have been given access */
    facts.place.ordinal = allocation.on_host ? 0 : only_device_on(allocation.bus);
    return facts;
}

static bool describe(uintptr_t address, struct pointer_facts *facts) {
    struct pointer_attributes attributes = {0};
    int host_type = major_version() < 6 ? 0 : 1, device_type = host_type + 1;
    if (runtime.hipPointerGetAttributes(&attributes, address) != 0 ||
        (!attributes.managed && attributes.type != host_type && attributes.type != device_type))
        return false;
    *facts = (struct pointer_facts){.memory = attributes.managed             ? MEMORY_MANAGED
                                              : attributes.type == host_type ? MEMORY_PINNED
                                                                             : MEMORY_DEVICE,
                                    .place.ordinal = attributes.device,
                                    .same_on_device = attributes.on_device == address};
    size_t size = 0;
    runtime.hipMemGetAddressRange(&facts->start, &size, address);
    if (size == FROM_HSA) {
        *facts = describe_from_hsa(address);
        return true;
    }
    facts->end = facts->start + size;
    runtime.hipPointerGetAttribute(&facts->serial, ATTRIBUTE_BUFFER_ID, address); /* its low half */
    return true;
}

static gpu_context context_of(void *stream) {
    int (*get_current)(int *) = VENDOR_FUNCTION(hipGetDevice, int *);
    int (*get_streams)(void *) = VENDOR_FUNCTION(hipGetStreamDeviceId, void *);
    int ordinal = NO_DEVICE;
    if (stream && get_streams)
        ordinal = get_streams(stream);
    else if (get_current)
        get_current(&ordinal);
    return ordinal < 0 ? 0 : gpu_context_at((struct gpu_place){.ordinal = ordinal});
}

static bool current_place(struct gpu_place *place) {
    place->context = NULL;
    return runtime.hipGetDevice(&place->ordinal) == 0;
}

static bool place_of(int ordinal, struct gpu_place *place) {
    *place = (struct gpu_place){.ordinal = ordinal};
    return ordinal >= 0;
}

/* hipSetDevice also sets the thread's preferred NUMA node, so it is called only if the device differs. */
static bool push_place(struct gpu_place place, int *undo) {
    if (runtime.hipGetDevice(undo) != 0)
        return false;
    if (*undo == place.ordinal)
        *undo = UNCHANGED;
    return *undo == UNCHANGED || runtime.hipSetDevice(place.ordinal) == 0;
}

static void pop_place(int undo) {
    if (undo != UNCHANGED)
        runtime.hipSetDevice(undo);
}

/* Streams of one priority share a few hardware queues. Ours get the highest, so that they are not stuck
 * behind a kernel of the program's that is waiting. */
static int stream_priority(void) {
    int lowest, highest = 0;
    runtime.hipDeviceGetStreamPriorityRange(&lowest, &highest);
    return highest;
}

static int copy(void *to, uintptr_t from, size_t length, void *stream) {
    return runtime.hipMemcpyAsync(to, from, length, COPY_DEFAULT, stream);
}

/* hipRTC is part of the runtime in older releases, and a library in the same folder in newer ones. */
static bool bind_compiler(void) {
    Dl_info library;
    const char *slash = dladdr(runtime.hipGetDevice, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (slash && !vendor_find("hiprtcCreateProgram")) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/libhiprtc.so.%d", (int)(slash - library.dli_fname),
                 library.dli_fname, major_version());
        dlopen(path, RTLD_LAZY);
    }
    return true COMPILER_CALLS(FIND);
}

VENDOR_EMBED(digest_kernel_source, VENDOR_FILE("kernel_common.hip") VENDOR_FILE("digest_kernel.hip"));
VENDOR_EMBED(reading_kernel_source, VENDOR_FILE("kernel_common.hip") VENDOR_FILE("reading_request.h")
                                        VENDOR_FILE("reading_kernel.hip"));

/* Compiles a module's source at run time. Given no architecture, hipRTC compiles for the current device. */
static char *module_image(enum gpu_module module) {
    const char *source = module == MODULE_DIGEST ? digest_kernel_source : reading_kernel_source;
    void *program;
    if (!bind_compiler() || runtime.hiprtcCreateProgram(&program, source, "verbatim.hip", 0, NULL, NULL) != 0)
        return NULL;
    size_t size;
    char *image = NULL;
    if (runtime.hiprtcCompileProgram(program, 2, (const char *[]){"-O3", "-std=c++17"}) == 0 &&
        runtime.hiprtcGetCodeSize(program, &size) == 0 && (image = calloc(size, 1)))
        runtime.hiprtcGetCode(program, image);
    runtime.hiprtcDestroyProgram(&program);
    return image;
}

static void format_version(int version, char *text, size_t size) {
    snprintf(text, size, "%d.%d.%d", version / MAJOR, version % MAJOR / MINOR, version % MINOR);
}

struct vendor vendor_hip = {.name = "hip",
                            .marker_symbol = "hipPointerGetAttributes",
                            .bind = bind,
                            .is_running = hsa_may_be_running, /* any call to HIP would start it */
                            .take_error = take_error,
                            .restore_error = restore_error,
                            .describe = describe,
                            .mapped_range = mapped_range,
                            .accesses_pageable_memory = hsa_accesses_pageable_memory,
                            .context_of = context_of,
                            .current_place = current_place,
                            .place_of = place_of,
                            .push_place = push_place,
                            .pop_place = pop_place,
                            .stream_priority = stream_priority,
                            .copy = copy,
                            .module_image = module_image,
                            .format_version = format_version};
