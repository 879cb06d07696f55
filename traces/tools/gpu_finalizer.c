/* A library that ends MPI in its destructor, at a time when the GPU runtime must no longer be called. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

int hipMalloc(void **memory, size_t size);

static void *on_gpu;
static bool runtime_is_gone;

/* The recorder begins each visit to the runtime with this call. */
int hipGetLastError(void) {
    if (runtime_is_gone)
        abort();
    return ((int (*)(void))dlsym(RTLD_NEXT, "hipGetLastError"))();
}

static void use(void *buffer) { MPI_Bcast(buffer, 1, MPI_INT, 0, MPI_COMM_WORLD); }

static void use_gpu_memory(void) { use(on_gpu); }

/* The recorder thus knows of GPU memory by the time that the destructors run. */
int MPI_Init(int *count, char ***arguments) {
    hipMalloc(&on_gpu, sizeof(int));
    atexit(use_gpu_memory);
    return PMPI_Init(count, arguments);
}

__attribute__((destructor)) static void finalize(void) {
    runtime_is_gone = true;
    use(getenv("GPU_MEMORY_AT_EXIT") ? on_gpu : &(int){0});
    MPI_Finalize();
}
