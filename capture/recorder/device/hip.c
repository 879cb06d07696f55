/* AMD's runtime, as in ROCm 5, 6 and 7. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vendor.h"

enum {
    MAJOR = 10000000, /* in a version number */
    MINOR = 100000,
    ERROR_INVALID_DEVICE = 101,
    HSA_NOT_INITIALIZED = 0x100b,
    HSA_INFO_VERSION_MAJOR = 0,
    ATTRIBUTE_BUFFER_ID = 7,
    COPY_DEFAULT = 4,
    UNCHANGED = -1,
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
    int (*hsa_system_get_info)(int, void *);
} runtime;

#define FIND(name, ...) &&(runtime.name = vendor_find(#name))

static bool bind(void) {
    runtime.hsa_system_get_info = vendor_find("hsa_system_get_info");
    return true HIP_CALLS(FIND);
}

/* Any call to HIP would start it, so the layer below is asked. */
static bool is_running(void) {
    uint64_t version;
    return !runtime.hsa_system_get_info ||
           runtime.hsa_system_get_info(HSA_INFO_VERSION_MAJOR, &version) != HSA_NOT_INITIALIZED;
}

static int major_version(void) {
    static int version;
    if (!version)
        vendor_hip.version(&version);
    return version / MAJOR;
}

/* Up to ROCm 6 every call replaces the last error, and no call sets it to a chosen value. So we leave
 * an error of our own in its place, which later calls replace or keep just as they would have the
 * program's, and translate it back when the program asks. */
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
    vendor_hip.mapped_range(&facts->start, &size, address);
    facts->end = facts->start + size;
    runtime.hipPointerGetAttribute(&facts->serial, ATTRIBUTE_BUFFER_ID, address); /* its low half */
    return true;
}

static bool current_place(struct gpu_place *place) {
    place->context = NULL;
    return runtime.hipGetDevice(&place->ordinal) == 0;
}

/* Setting a device also sets the thread's preferred NUMA node, so it is avoided. */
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

/* Streams of one priority share a few queues, and ours must not stand behind a kernel that is waiting. */
static int stream_priority(void) {
    int lowest, highest = 0;
    runtime.hipDeviceGetStreamPriorityRange(&lowest, &highest);
    return highest;
}

static int copy(void *to, uintptr_t from, size_t length, void *stream) {
    return runtime.hipMemcpyAsync(to, from, length, COPY_DEFAULT, stream);
}

/* The compiler was part of the runtime, and is now a library next to it. */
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

VENDOR_EMBED(digest_kernel_source, "digest_kernel.hip");

/* Given no architecture, it compiles for the current device's. */
static char *kernel_image(void) {
    void *program;
    if (!bind_compiler() ||
        runtime.hiprtcCreateProgram(&program, digest_kernel_source, "digest_kernel.hip", 0, NULL, NULL) != 0)
        return NULL;
    size_t size;
    char *image = NULL;
    if (runtime.hiprtcCompileProgram(program, 1, (const char *[]){"-O3"}) == 0 &&
        runtime.hiprtcGetCodeSize(program, &size) == 0 && (image = calloc(size, 1)))
        runtime.hiprtcGetCode(program, image);
    runtime.hiprtcDestroyProgram(&program);
    return image;
}

static void format_version(int version, char *text, size_t size) {
    snprintf(text, size, "%d.%d.%d", version / MAJOR, version % MAJOR / MINOR, version % MINOR);
}

struct vendor vendor_hip = {.name = "hip",
                            .landmark = "hipPointerGetAttributes",
                            .bind = bind,
                            .is_running = is_running,
                            .take_error = take_error,
                            .restore_error = restore_error,
                            .describe = describe,
                            .current_place = current_place,
                            .push_place = push_place,
                            .pop_place = pop_place,
                            .stream_priority = stream_priority,
                            .copy = copy,
                            .kernel_image = kernel_image,
                            .format_version = format_version};
