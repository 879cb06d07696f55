/* Built against AMD's own headers and libraries. It needs no GPU. */
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "recorder/device/vendor.h"

#define SAME(ours, theirs) _Static_assert((ours) == (int)(theirs), #ours)
SAME(VENDOR_NOT_READY, hipErrorNotReady);
SAME(VENDOR_REFUSED_FOR_GRAPH, hipErrorStreamCaptureUnsupported);
SAME(VENDOR_IN_IMPLICIT_GRAPH, hipErrorStreamCaptureImplicit);
SAME(VENDOR_PINNED_PORTABLE_MAPPED, hipHostMallocPortable | hipHostMallocMapped);
SAME(VENDOR_STREAM_NON_BLOCKING, hipStreamNonBlocking);
SAME(VENDOR_EVENT_UNTIMED, hipEventDisableTiming);
SAME(VENDOR_GRAPH_MODE_RELAXED, hipStreamCaptureModeRelaxed);

/* HIP starts by calling this. */
static int starts;
int hsa_init(void) { return ++starts; }

static void expect(const char *what, int holds) { printf(holds ? "RIGHT %s\n" : "WRONG %s\n", what); }

int main(int argc, char **argv) {
#define X(name, cuda, hip, ...) expect(#hip, dlsym(RTLD_DEFAULT, #hip) != NULL);
    VENDOR_CALLS(X)
    VENDOR_OPTIONAL_CALLS(X)
    expect("hipGetStreamDeviceId", dlsym(RTLD_DEFAULT, "hipGetStreamDeviceId") != NULL);
    MPI_Init(&argc, &argv);
    char *mapped = calloc(1 << 20, 1);
    MPI_Bcast(mapped, 1 << 20, MPI_BYTE, 0, MPI_COMM_WORLD);
    expect("HIP is not started", starts == 0);
    int count;
    (void)hipGetDeviceCount(&count);
    expect("until the program uses it", starts > 0);
    MPI_Bcast(mapped, 1 << 20, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
