#include "gpu.h"

#include <stdlib.h>
#include <string.h>

#include "time_slicing.h"

enum { KERNEL_THREADS = 256 };

static struct gpu *gpus;
static bool copies_only;

void device_start(void) {
    const char *reads = getenv("VERBATIM_DEVICE_READS");
    copies_only = reads && strcmp(reads, "copy") == 0;
    if (reads && *reads && !copies_only && strcmp(reads, "auto") != 0)
        recorder_fail("VERBATIM_DEVICE_READS is \"%s\"; use auto or copy", reads);
}

static uint64_t serial_of(struct gpu *gpu) {
    struct pointer_facts facts;
    return gpu->vendor->describe((uintptr_t)gpu->pinned, &facts) ? facts.serial : UINT64_MAX;
}

static bool set_up_stream(struct vendor *vendor, struct own_stream *own) {
    int priority = vendor->stream_priority ? vendor->stream_priority() : 0;
    return vendor->create_stream(&own->stream, VENDOR_STREAM_NON_BLOCKING, priority) == 0 &&
           vendor->create_event(&own->event, VENDOR_EVENT_UNTIMED) == 0;
}

static bool set_up(struct gpu *gpu) {
    struct vendor *vendor = gpu->vendor;
    time_slicing_register(gpu);
    bool has_streams = set_up_stream(vendor, &gpu->copies) && set_up_stream(vendor, &gpu->kernels);
    bool has_memory = has_streams && vendor->allocate_pinned((void **)&gpu->pinned, sizeof *gpu->pinned,
                                                             VENDOR_PINNED_PORTABLE_MAPPED) == 0;
    if (!has_memory)
        return false;
    gpu->pinned_serial = serial_of(gpu);
    return true;
}

static struct gpu *add(struct vendor *vendor, struct gpu_place place) {
    struct gpu *gpu = recorder_allocate(1, sizeof *gpu);
    *gpu = (struct gpu){.next = gpus, .vendor = vendor, .place = place};
    gpus = gpu;
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    if (!vendor_make_current(&scope, place) || !set_up(gpu))
        gpu->pinned = NULL;
    vendor_leave(&scope);
    if (!gpu->pinned)
        recorder_say("cannot set up %s device %d, so its memory goes unchecked", vendor->name, place.ordinal);
    return gpu;
}

/* A reset leaves the context's handle the same. It shows only in that our pinned allocation is gone. */
bool gpu_is_lost(struct gpu *gpu) {
    if (!gpu->lost && gpu->pinned) {
        struct vendor_scope scope;
        vendor_enter(gpu->vendor, &scope);
        gpu->lost = serial_of(gpu) != gpu->pinned_serial;
        vendor_leave(&scope);
    }
    return gpu->lost;
}

struct gpu *gpu_at(enum vendor_id id, struct gpu_place place) {
    struct vendor *vendor = vendor_running(id);
    struct gpu *gpu = gpus;
    while (gpu && (gpu->vendor != vendor || !gpu_is_at(gpu, place) || gpu_is_lost(gpu)))
        gpu = gpu->next;
    if (!gpu && vendor)
        gpu = add(vendor, place);
    return gpu && gpu->pinned ? gpu : NULL;
}

bool gpu_enter(struct gpu *gpu, struct vendor_scope *scope) {
    vendor_enter(gpu->vendor, scope);
    gpu->lost = gpu->lost || serial_of(gpu) != gpu->pinned_serial;
    if (!gpu->lost && vendor_make_current(scope, gpu->place))
        return true;
    vendor_leave(scope);
    return false;
}

/* Up to ROCm 6.0, only the null stream can be queried while another stream builds a graph. An event can
 * be, so one is used then. */
static int query(struct vendor *vendor, struct own_stream *own) {
    int status = vendor->query_stream(own->stream);
    if (status != VENDOR_REFUSED_FOR_GRAPH || !own->event)
        return status;
    if (!own->event_is_recorded)
        own->event_is_recorded = vendor->record_event(own->event, own->stream) == 0;
    return own->event_is_recorded ? vendor->query_event(own->event) : status;
}

/* It polls until a deadline and never blocks, because the program may have filled the GPU with a kernel
 * that waits for this very call. The deadline allows 16 GB/s. */
bool own_stream_wait(struct vendor *vendor, struct own_stream *own, int64_t bytes, int64_t timeout_ns) {
    int64_t deadline = recorder_clock() + timeout_ns + bytes / 16;
    own->event_is_recorded = false;
    int status = query(vendor, own);
    for (bool last = false; status == VENDOR_NOT_READY && !last; status = query(vendor, own))
        last = recorder_clock() > deadline;
    own->stalled = status == VENDOR_NOT_READY;
    return status == 0;
}

bool own_stream_is_ready(struct vendor *vendor, struct own_stream *own) {
    own->stalled = own->stalled && query(vendor, own) != 0;
    return !own->stalled;
}

/* A range may span several mappings that were laid end to end, but one copy may not, so each gets its own. */
bool gpu_copy(struct gpu *gpu, void *stream, unsigned char *to, uintptr_t start, int64_t length) {
    for (uintptr_t end = start + length, next; start < end; to += next - start, start = next) {
        struct pointer_facts facts;
        if (!gpu->vendor->describe(start, &facts) || facts.end <= start)
            return false;
        next = MIN(facts.end, end);
        if (gpu->vendor->copy(to, start, next - start, stream) != 0)
            return false;
    }
    return true;
}

bool gpu_is_mapped(struct gpu *gpu, uintptr_t start, int64_t length) {
    for (uintptr_t at = start, base; at < start + length;) {
        size_t size;
        if (gpu->vendor->mapped_range(&base, &size, at) != 0 || base > at || base + size <= at)
            return false;
        at = base + size;
    }
    return true;
}

static const struct {
    const char *name;
    enum gpu_module module;
    unsigned threads;
} kernels[KERNEL_COUNT] = {
    [KERNEL_DIGEST] = {"verbatim_digest", MODULE_DIGEST, KERNEL_THREADS},
    [KERNEL_READ] = {"verbatim_read_common", MODULE_READING, KERNEL_THREADS},
    [KERNEL_READ_RARE] = {"verbatim_read_rare", MODULE_READING, KERNEL_THREADS},
    [KERNEL_CLAIM] = {"verbatim_claim", MODULE_READING, 1},
    [KERNEL_SEAL] = {"verbatim_seal", MODULE_READING, 1},
};

void gpu_load_module(struct gpu *gpu, enum gpu_module module) {
    struct vendor *vendor = gpu->vendor;
    if (gpu->module_tried[module] || copies_only)
        return;
    gpu->module_tried[module] = true;
    char *image =
        vendor->load_module && vendor->find_function && vendor->launch ? vendor->module_image(module) : NULL;
    void *handle, *functions[KERNEL_COUNT];
    memcpy(functions, gpu->functions, sizeof functions);
    bool loaded = image && vendor->load_module(&handle, image) == 0;
    for (enum gpu_kernel kernel = 0; loaded && kernel < KERNEL_COUNT; kernel++)
        if (kernels[kernel].module == module)
            loaded = vendor->find_function(&functions[kernel], handle, kernels[kernel].name) == 0;
    /* HIP goes on using the image, so only a failure frees it. */
    if (loaded) {
        memcpy(gpu->functions, functions, sizeof functions);
        return;
    }
    free(image);
    recorder_say("cannot load a kernel on %s device %d, so its memory is copied to the host", vendor->name,
                 gpu->place.ordinal);
}

bool gpu_launch(struct gpu *gpu, enum gpu_kernel kernel, unsigned groups, void *stream, void **arguments) {
    return gpu->vendor->launch(gpu->functions[kernel], groups, 1, 1, kernels[kernel].threads, 1, 1, 0, stream,
                               arguments, NULL) == 0;
}

bool gpu_launch_digest(struct gpu *gpu, void *stream, struct digest_launch launch) {
    void *arguments[] = {&launch.start, &launch.length,        &launch.first_block,
                         &launch.chunk, &launch.chunk_digests, &launch.block_digests};
    unsigned chunks = (launch.length + launch.chunk - 1) / launch.chunk;
    return gpu_launch(gpu, KERNEL_DIGEST, chunks, stream, arguments);
}

int64_t gpu_chunk_size(int64_t length) {
    int64_t chunk = DEVICE_CHUNK;
    while (chunk * GPU_CHUNKS < length)
        chunk *= 2;
    return chunk;
}
