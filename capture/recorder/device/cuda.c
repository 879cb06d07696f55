/* The vendor interface for NVIDIA's driver. Its calls never touch the last error, which belongs to the
 * CUDA runtime. */
#include <stdio.h>
#include <string.h>

#include "vendor.h"

enum {
    ATTRIBUTE_CONTEXT = 1,
    ATTRIBUTE_MEMORY_TYPE = 2,
    ATTRIBUTE_DEVICE_POINTER = 3,
    ATTRIBUTE_BUFFER_ID = 7,
    ATTRIBUTE_IS_MANAGED = 8,
    ATTRIBUTE_DEVICE_ORDINAL = 9,
    ATTRIBUTE_RANGE_START = 11,
    ATTRIBUTE_RANGE_SIZE = 12,
    TYPE_HOST = 1,
    DEVICE_PAGEABLE_MEMORY_ACCESS = 88,
    DEVICE_MPS_ENABLED = 133, /* since CUDA 12.3 */
};

/* clang-format off */
#define CUDA_CALLS(X)                                                                                        \
    X(cuPointerGetAttributes, unsigned, const int *, void **, uintptr_t)                                     \
    X(cuMemGetAddressRange_v2, uintptr_t *, size_t *, uintptr_t)                                             \
    X(cuDeviceGetAttribute, int *, int, int)                                                                 \
    X(cuDeviceGetCount, int *)                                                                               \
    X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                                    \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                                \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                                     \
    X(cuCtxGetCurrent, void **)                                                                              \
    X(cuCtxGetDevice, int *)                                                                                 \
    X(cuCtxPushCurrent_v2, void *)                                                                           \
    X(cuCtxPopCurrent_v2, void **)                                                                           \
    X(cuMemcpyAsync, void *, uintptr_t, size_t, void *)
/* clang-format on */

static struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    CUDA_CALLS(X)
#undef X
} driver;

static bool bind(void) {
#define X(name, ...) &&(driver.name = vendor_find(#name))
    return true CUDA_CALLS(X);
#undef X
}

static bool is_running(void) {
    int count;
    return driver.cuDeviceGetCount(&count) == 0;
}

static bool accesses_pageable_memory(void) {
    int count = 0, accesses = 0;
    driver.cuDeviceGetCount(&count);
    for (int device = 0; device < count && !accesses; device++)
        driver.cuDeviceGetAttribute(&accesses, DEVICE_PAGEABLE_MEMORY_ACCESS, device);
    return accesses;
}

static bool slices_time(int ordinal) {
    int has_mps;
    return driver.cuDeviceGetAttribute(&has_mps, DEVICE_MPS_ENABLED, ordinal) == 0 && !has_mps;
}

/* A stream that is building a graph is not asked, since a call that it refuses would invalidate the graph. */
static gpu_context context_of(void *stream) {
    int (*get_current)(gpu_context *) = VENDOR_FUNCTION(cuCtxGetCurrent, gpu_context *);
    int (*get_streams)(void *, gpu_context *) = VENDOR_FUNCTION(cuStreamGetCtx, void *, gpu_context *);
    int (*get_graph_status)(void *, int *) = VENDOR_FUNCTION(cuStreamIsCapturing, void *, int *);
    if (!get_current || !get_streams || !get_graph_status)
        return 0;
    gpu_context context = 0;
    int building_graph = 0;
    bool answers = stream && get_graph_status(stream, &building_graph) == 0 && !building_graph;
    int error = answers ? get_streams(stream, &context) : get_current(&context);
    return error ? 0 : context;
}

static int mapped_range(uintptr_t *start, size_t *size, uintptr_t address) {
    return driver.cuMemGetAddressRange_v2(start, size, address);
}

static bool current_place(struct gpu_place *place) {
    return driver.cuCtxGetCurrent(&place->context) == 0 && place->context &&
           driver.cuCtxGetDevice(&place->ordinal) == 0;
}

/* Returns the context that the program already has on a device, or NULL; it never creates one. This is
 * needed for memory pools and mapped ranges, which belong to no context. */
static void *existing_context(int ordinal) {
    struct gpu_place current;
    if (current_place(&current) && current.ordinal == ordinal)
        return current.context;
    unsigned flags;
    int active = 0;
    void *primary;
    if (driver.cuDevicePrimaryCtxGetState(ordinal, &flags, &active) != 0 || !active ||
        driver.cuDevicePrimaryCtxRetain(&primary, ordinal) != 0)
        return NULL;
    driver.cuDevicePrimaryCtxRelease_v2(ordinal);
    return primary;
}

static bool place_of(int ordinal, struct gpu_place *place) {
    *place = (struct gpu_place){ordinal, existing_context(ordinal)};
    return place->context;
}

static bool describe(uintptr_t address, struct pointer_facts *facts) {
    static const int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED,     ATTRIBUTE_RANGE_START,
                                     ATTRIBUTE_RANGE_SIZE,  ATTRIBUTE_DEVICE_POINTER, ATTRIBUTE_BUFFER_ID,
                                     ATTRIBUTE_CONTEXT,     ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, managed = 0;
    uintptr_t size = 0, on_device = 0;
    *facts = (struct pointer_facts){0};
    void *values[] = {&type,      &managed,       &facts->start,         &size,
                      &on_device, &facts->serial, &facts->place.context, &facts->place.ordinal};
    if (driver.cuPointerGetAttributes(sizeof values / sizeof *values, attributes, values, address) != 0 ||
        !type)
        return false;
    facts->end = facts->start + size;
    facts->memory = managed ? MEMORY_MANAGED : type == TYPE_HOST ? MEMORY_PINNED : MEMORY_DEVICE;
    facts->same_on_device = facts->memory != MEMORY_PINNED || on_device == address;
    if (!facts->place.context)
        facts->place.context = existing_context(facts->place.ordinal);
    return true;
}

static bool push_place(struct gpu_place place, int *undo) {
    (void)undo;
    return place.context && driver.cuCtxPushCurrent_v2(place.context) == 0;
}

static void pop_place(int undo) {
    (void)undo;
    void *ours;
    driver.cuCtxPopCurrent_v2(&ours);
}

static int copy(void *to, uintptr_t from, size_t length, void *stream) {
    return driver.cuMemcpyAsync(to, from, length, stream);
}

VENDOR_EMBED(digest_kernel_ptx, VENDOR_FILE("digest_kernel.ptx"));
VENDOR_EMBED(reading_kernel_ptx, VENDOR_FILE("reading_kernel.ptx"));

static char *module_image(enum gpu_module module) {
    return strdup(module == MODULE_DIGEST ? digest_kernel_ptx : reading_kernel_ptx);
}

static void format_version(int version, char *text, size_t size) {
    snprintf(text, size, "%d.%d", version / 1000, version % 1000 / 10);
}

struct vendor vendor_cuda = {.name = "cuda",
                             .marker_symbol = "cuPointerGetAttributes",
                             .bind = bind,
                             .is_running = is_running,
                             .describe = describe,
                             .mapped_range = mapped_range,
                             .accesses_pageable_memory = accesses_pageable_memory,
                             .slices_time = slices_time,
                             .context_of = context_of,
                             .current_place = current_place,
                             .place_of = place_of,
                             .push_place = push_place,
                             .pop_place = pop_place,
                             .copy = copy,
                             .module_image = module_image,
                             .format_version = format_version};
