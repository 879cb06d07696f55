#include "memory.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "fail.h"
#include "library.h"

enum { PAGE = 4096, NON_BLOCKING = 1, ATTACH_GLOBAL = 1, COPY_DEFAULT = 4, STAGING = 16 << 20 };

static enum gpu_runtime runtime;
static char *staging;

void memory_call_gpu(abi_function *cached, const char *cuda, const char *hip,
                     const word arguments[ABI_MAX_PARAMS]) {
    const char *name = runtime == GPU_CUDA ? cuda : hip;
    if (!name)
        return;
    if (!*cached)
        *cached = (abi_function)dlsym(RTLD_DEFAULT, name);
    if (!*cached)
        fail("the GPU runtime has no %s", name);
    int error = abi_invoke(*cached, arguments);
    if (error)
        fail("%s failed with error %d", name, error);
}

/* CUDA's driver and HIP's runtime take the same arguments, as far as they are used here. */
#define GPU(cuda, hip, ...)                                                                                  \
    do {                                                                                                     \
        static abi_function cached;                                                                          \
        memory_call_gpu(&cached, cuda, hip, (word[ABI_MAX_PARAMS]){__VA_ARGS__});                            \
    } while (0)

void *memory_create_stream(void) {
    void *stream = NULL;
    GPU("cuStreamCreate", "hipStreamCreateWithFlags", (word)&stream, NON_BLOCKING);
    return stream;
}

void memory_await_stream(void *stream) { GPU("cuStreamSynchronize", "hipStreamSynchronize", (word)stream); }

void memory_await_gpu(void) { GPU("cuCtxSynchronize", "hipDeviceSynchronize", 0); }

void memory_use_own_stream(void) {
    static char *cell;
    static void *stream;
    if (!cell) {
        cell = memory_allocate(KIND_DEVICE, sizeof(word), 0);
        stream = memory_create_stream();
    }
    GPU("cuMemsetD8Async", "hipMemsetAsync", (word)cell, 0, sizeof(word), (word)stream);
    memory_await_stream(stream);
}

void memory_load_gpu(enum gpu_runtime wanted) {
    static const char *const cuda[] = {"libcuda.so.1", NULL};
    static const char *const hip[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "libamdhip64.so.5", NULL};
    runtime = wanted;
    if (runtime == GPU_CUDA ? !library_load("cuInit", cuda) : !library_load("hipMalloc", hip))
        fail("cannot load %s; name it with --library, or use --memory host",
             runtime == GPU_CUDA ? *cuda : *hip);
}

void memory_use_gpu(int in_job, int highest_in_job, int otherwise) {
    int count = 0, device = 0;
    word context = 0;
    GPU("cuInit", NULL, 0);
    GPU("cuDeviceGetCount", "hipGetDeviceCount", (word)&count);
    if (count < 1)
        fail("there is no GPU here; use --memory host");
    int ordinal = (highest_in_job < count ? in_job : otherwise) % count;
    GPU(NULL, "hipSetDevice", ordinal);
    GPU("cuDeviceGet", NULL, (word)&device, ordinal);
    GPU("cuDevicePrimaryCtxRetain", NULL, (word)&context, device);
    GPU("cuCtxSetCurrent", NULL, context);
    memory_use_own_stream(); /* programs have one, and some faults show only then */
    staging = memory_allocate(KIND_PINNED, STAGING, 0);
}

char *memory_allocate(enum memory_kind kind, int64_t size, int64_t phase) {
    char *memory = NULL;
    switch (kind) {
    case KIND_HOST:
        /* A datatype of absolute addresses spans terabytes, and touches a few pages of them. */
        memory = mmap(NULL, phase + size + 2 * PAGE, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory == MAP_FAILED)
            fail("cannot allocate %lld bytes: %s", (long long)size, strerror(errno));
        return memory + PAGE + phase;
    case KIND_PINNED:
        GPU("cuMemHostAlloc", "hipHostMalloc", (word)&memory, phase + size, 0);
        break;
    case KIND_MANAGED:
        GPU("cuMemAllocManaged", "hipMallocManaged", (word)&memory, phase + size, ATTACH_GLOBAL);
        break;
    case KIND_DEVICE:
        GPU("cuMemAlloc_v2", "hipMalloc", (word)&memory, phase + size);
    }
    return memory + phase;
}

void memory_release(enum memory_kind kind, char *memory, int64_t size, int64_t phase) {
    if (kind == KIND_HOST)
        munmap(memory - phase - PAGE, phase + size + 2 * PAGE);
    else if (kind == KIND_PINNED)
        GPU("cuMemFreeHost", "hipHostFree", (word)(memory - phase));
    else
        GPU("cuMemFree_v2", "hipFree", (word)(memory - phase));
}

/* A copy from pageable memory would wait for the stream. A plan uses one stream at a time, and its
 * earlier work needs nothing later, so the room can be waited for. */
static void *stage(const void *bytes, size_t length, void *stream) {
    static size_t used;
    if (used + length > STAGING) {
        memory_await_stream(stream);
        used = 0;
    }
    used += length;
    return memcpy(staging + used - length, bytes, length);
}

void memory_write(enum memory_kind kind, char *to, const void *from, size_t length, void *stream) {
    if (kind == KIND_HOST || (kind == KIND_PINNED && !stream)) {
        memcpy(to, from, length);
    } else if (stream && runtime == GPU_CUDA) {
        GPU("cuMemcpyAsync", NULL, (word)to, (word)stage(from, length, stream), length, (word)stream);
    } else if (stream) {
        GPU(NULL, "hipMemcpyAsync", (word)to, (word)stage(from, length, stream), length, COPY_DEFAULT,
            (word)stream);
    } else {
        GPU("cuMemcpy", "hipMemcpy", (word)to, (word)from, length, COPY_DEFAULT);
        memory_await_stream(NULL);
    }
}
