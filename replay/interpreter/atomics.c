/* Makes atomics on host threads and in a kernel at once, and tells the recorder of them as a program
 * that was built with verbatim_atomics.h does. */
#include "atomics.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "interpreter.h"
#include "memory.h"

__asm__(".section .rodata\n"
        "kernel_text: .incbin \"replay/interpreter/atomics_kernel.ptx\"\n"
        ".byte 0\n"
        ".text");
extern const char kernel_text[];

#define CUDA(name, ...)                                                                                      \
    do {                                                                                                     \
        static abi_function cached;                                                                          \
        memory_call_gpu(&cached, #name, NULL, (word[ABI_MAX_PARAMS]){__VA_ARGS__});                          \
    } while (0)

static const struct verbatim_recorder *recorder;

static struct {
    struct verbatim_log *log;
    word tick, kernel;
    void *stream;
    uint64_t tickets;
    uint32_t launches;
} gpu;

static void share_memory(word address, uint64_t size, bool managed) {
    verbatim_atomics_connect_function *connect = dlsym(RTLD_DEFAULT, "verbatim_atomics_connect");
    if (!recorder && connect)
        recorder = connect(VERBATIM_ATOMICS_VERSION);
    if (!recorder)
        fail("the recorder does not take atomics");
    recorder->allocated((struct verbatim_range){address, address, size, 0}, managed, false);
}

static uint64_t handle_of(word address) {
    for (uint64_t i = 0; i < recorder->ranges->count; i++)
        if (recorder->ranges->slots[i].bytes && recorder->ranges->slots[i].on_host == address)
            return recorder->ranges->slots[i].handle;
    return 0;
}

static void unshare_memory(word address) { recorder->freed(handle_of(address)); }

static void prepare_gpu(void) {
    enum { NATIVE_ATOMICS = 86, CONCURRENT_MANAGED = 89, PORTABLE_AND_MAPPED = 3 };
    int device = 0, native = 0, concurrent = 0;
    word module = 0;
    CUDA(cuCtxGetDevice, (word)&device);
    CUDA(cuDeviceGetAttribute, (word)&native, NATIVE_ATOMICS, device);
    CUDA(cuDeviceGetAttribute, (word)&concurrent, CONCURRENT_MANAGED, device);
    gpu.log = recorder->open_log(false, device, native, concurrent);
    if (!gpu.log)
        fail("the recorder has no log for the GPU's atomics");
    CUDA(cuMemHostRegister_v2, (word)gpu.log, sizeof *gpu.log, PORTABLE_AND_MAPPED);
    CUDA(cuMemHostGetDevicePointer_v2, (word)&gpu.tick, (word)&gpu.log->tick, 0);
    CUDA(cuModuleLoadData, (word)&module, (word)kernel_text);
    CUDA(cuModuleGetFunction, (word)&gpu.kernel, module, (word) "make_atomics");
    gpu.stream = memory_create_stream();
}

static struct verbatim_atomic logged(const struct planned_atomic *atomic) {
    return (struct verbatim_atomic){.address = atomic->address,
                                    .found = atomic->found,
                                    .operand = atomic->operand,
                                    .expected = atomic->expected,
                                    .memory = atomic->memory,
                                    .function = atomic->function,
                                    .spelling = atomic->spelling,
                                    .number = atomic->number,
                                    .size = atomic->size,
                                    .file = VERBATIM_FILES,
                                    .began = atomic->began,
                                    .ended = atomic->ended};
}

struct host_thread {
    pthread_t id;
    const struct planned_atomic *first, *end;
    pthread_barrier_t *start;
    const volatile uint64_t *kernel_is_idle;
};

static void *run_on_host(void *context) {
    const struct host_thread *own = context;
    pthread_barrier_wait(own->start);
    while (*own->kernel_is_idle == UINT64_MAX)
        ;
    for (const struct planned_atomic *planned = own->first; planned < own->end; planned++)
        for (struct verbatim_atomic atomic = logged(planned);
             recorder->perform(&atomic, NULL) != atomic.expected && planned->insists;)
            atomic.expected = atomic.found;
    return NULL;
}

/* Waits without asking CUDA, since the recorder would take that for the end of the kernel's log. */
static void log_kernel(const volatile struct planned_atomic *atomics, const struct planned_thread *threads,
                       uint32_t blocks, uint32_t width) {
    uint64_t earlier = gpu.tickets;
    gpu.launches++;
    for (uint32_t thread = 0; thread < blocks * width; thread++) {
        while (threads[thread].first < threads[thread].end && !atomics[threads[thread].first].done)
            sched_yield();
        for (uint32_t i = threads[thread].first; i < threads[thread].end; i++) {
            struct verbatim_atomic atomic = logged((const struct planned_atomic *)&atomics[i]);
            atomic.launch = gpu.launches;
            atomic.block = thread / width;
            atomic.thread = thread % width;
            atomic.earlier = earlier;
            struct verbatim_entry *entry =
                (struct verbatim_entry *)(gpu.log + 1) + gpu.tickets % gpu.log->capacity;
            memcpy(entry->words, &atomic, sizeof atomic);
            entry->seal = verbatim_seal(entry->words, gpu.tickets++);
        }
    }
    memory_await_stream(gpu.stream);
}

static void *copy_for(uint32_t blocks, const void *bytes, size_t size) {
    return memcpy(memory_allocate(blocks ? KIND_PINNED : KIND_HOST, size, 0), bytes, size);
}

/* The threads are those of the kernel, then the host's, and last one whose plain stores come first. */
static void make_atomics(const word *memories, const struct planned_atomic *planned, uint32_t count,
                         const struct planned_thread *listed, uint32_t blocks, uint32_t width,
                         uint32_t host_count) {
    size_t size = count * sizeof *planned, threads_size = (blocks * width + host_count + 1) * sizeof *listed;
    struct planned_atomic *atomics = copy_for(blocks, planned, size);
    struct planned_thread *threads = copy_for(blocks, listed, threads_size),
                          *on_host = threads + blocks * width;
    for (uint32_t i = 0; i < count; i++) {
        atomics[i].address += memories[atomics[i].memory];
        atomics[i].memory = handle_of(memories[atomics[i].memory]);
        if (i >= on_host[host_count].first)
            memcpy((void *)atomics[i].address, &atomics[i].operand, atomics[i].size);
    }
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, host_count + 1);
    struct host_thread hosts[host_count + 1];
    for (uint32_t i = 0; i < host_count; i++) {
        hosts[i] = (struct host_thread){0, atomics + on_host[i].first, atomics + on_host[i].end, &start,
                                        &atomics[0].began};
        if (pthread_create(&hosts[i].id, NULL, run_on_host, &hosts[i]) != 0)
            fail("cannot start a thread");
    }
    if (blocks > 0 && !gpu.log)
        prepare_gpu();
    atomics[0].began = blocks > 0 ? UINT64_MAX : 0;
    pthread_barrier_wait(&start);
    void *arguments[] = {&atomics, &threads, &gpu.tick};
    if (blocks > 0)
        CUDA(cuLaunchKernel, gpu.kernel, blocks, 1, 1, width, 1, 1, 0, (word)gpu.stream, (word)arguments, 0);
    for (uint32_t i = 0; i < host_count; i++)
        pthread_join(hosts[i].id, NULL);
    if (blocks > 0)
        log_kernel(atomics, threads, blocks, width);
    memory_release(blocks ? KIND_PINNED : KIND_HOST, (char *)atomics, size, 0);
    memory_release(blocks ? KIND_PINNED : KIND_HOST, (char *)threads, threads_size, 0);
}

const struct helper atomics_helpers[] = {
    HELPER(share_memory), HELPER(unshare_memory), HELPER(make_atomics), {0}};
