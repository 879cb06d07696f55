/* Two ranks swap a slice of one device allocation into another, at the base or at an offset. */
#include "scenario.h"

#include <hip/hip_runtime.h>

enum { TOTAL = 1 << 19, SLICE = 1 << 15, OFFSET = 3 * SLICE };

static int host[TOTAL], want[TOTAL];

static int *device_copy_of_host(void) {
    int *device;
    expect("hipMalloc", hipMalloc(&device, sizeof host) == hipSuccess);
    hipMemcpy(device, host, sizeof host, hipMemcpyHostToDevice);
    return device;
}

static void swap_slices(int send_at, int receive_at) {
    fill(host, TOTAL, rank);
    int *outgoing = device_copy_of_host();
    fill(host, TOTAL, ranks + rank);
    int *incoming = device_copy_of_host();

    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(incoming + receive_at, SLICE * sizeof(int), MPI_BYTE, left, 0, WORLD, &requests[0]);
    MPI_Isend(outgoing + send_at, SLICE * sizeof(int), MPI_BYTE, right, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);

    fill(want, TOTAL, ranks + rank);
    for (int i = 0; i < SLICE; i++)
        want[receive_at + i] = pattern(left, send_at + i);
    hipMemcpy(host, incoming, sizeof host, hipMemcpyDeviceToHost);
    expect_equal("slice", host, want, TOTAL);
    hipFree(outgoing);
    hipFree(incoming);
}

SCENARIO(no_offset) { swap_slices(0, 0); }
SCENARIO(send_offset) { swap_slices(OFFSET, 0); }
SCENARIO(receive_offset) { swap_slices(0, OFFSET); }
SCENARIO(both_offsets) { swap_slices(OFFSET, OFFSET); }

/* With the same data each time, what is wrongly sent from the base is also a later message. */
SCENARIO(every_offset_in_turn) {
    for (int turn = 0; turn < 4; turn++)
        swap_slices(turn % 2 * OFFSET, turn / 2 * OFFSET);
}
