/* A stand-in for HIP on a machine without a GPU. Device memory is MPI_Alloc_mem memory, so that it is an
 * allocation with a base, which the recorder and the faulty layer both know. For C and C++. */
#ifndef HIP_STAND_IN_H
#define HIP_STAND_IN_H

#include <mpi.h>
#include <string.h>

typedef enum { hipSuccess = 0, hipErrorInvalidValue = 1, hipErrorOutOfMemory = 2 } hipError_t;
typedef enum { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2 } hipMemcpyKind;

static inline const char *hipGetErrorString(hipError_t error) {
    return error == hipSuccess ? "no error" : "the HIP stand-in failed";
}

static inline hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

static inline hipError_t hipSetDevice(int device) { return device == 0 ? hipSuccess : hipErrorInvalidValue; }

static inline hipError_t hipMalloc(void *pointer_out, size_t bytes) {
    return MPI_Alloc_mem(bytes, MPI_INFO_NULL, pointer_out) == MPI_SUCCESS ? hipSuccess : hipErrorOutOfMemory;
}

static inline hipError_t hipFree(void *pointer) {
    return MPI_Free_mem(pointer) == MPI_SUCCESS ? hipSuccess : hipErrorInvalidValue;
}

static inline hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
    (void)kind;
    memcpy(to, from, bytes);
    return hipSuccess;
}

#endif
