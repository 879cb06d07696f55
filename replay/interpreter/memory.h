/* Host, CUDA and HIP memory behind one interface. */
#ifndef VERBATIM_INTERPRETER_MEMORY_H
#define VERBATIM_INTERPRETER_MEMORY_H

#include "abi/abi.h"

/* As schema.Memory. */
enum memory_kind { KIND_HOST, KIND_PINNED, KIND_MANAGED, KIND_DEVICE };

enum gpu_runtime { GPU_CUDA = 1, GPU_HIP };

void memory_load_gpu(enum gpu_runtime runtime);

/* Selects the GPU that the rank had in the job, or another if this node lacks any of the job's. */
void memory_use_gpu(int in_job, int highest_in_job, int otherwise);

/* Calls the runtime's one of two functions, unless that is NULL, and fails if it does. */
void memory_call_gpu(abi_function *cached, const char *cuda, const char *hip,
                     const word arguments[ABI_MAX_PARAMS]);

/* The memory starts `phase` bytes into a page. Host memory has a spare page on either side, where
 * a faulty library's stray accesses do no harm. */
char *memory_allocate(enum memory_kind kind, int64_t size, int64_t phase);

void memory_release(enum memory_kind kind, char *memory, int64_t size, int64_t phase);

/* Without a stream, the bytes are there on return. With one, up to 16 MiB are written in its order. */
void memory_write(enum memory_kind kind, char *to, const void *from, size_t length, void *stream);

void *memory_create_stream(void);
void memory_await_stream(void *stream);
void memory_await_gpu(void);

/* Runs a little work on the GPU, and waits for it. */
void memory_use_own_stream(void);

#endif
