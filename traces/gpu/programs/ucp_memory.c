/* UCP's one-sided operations on the kind of memory that MEMORY names: device, managed or pinned. */
#include <hip/hip_runtime.h>
#include <stdlib.h>
#include <string.h>

#include "ucp/mapping.h"

enum { COUNT = 4096, HALF = COUNT / 2 };

static int on_host[COUNT];

static int *on_gpu(int key) {
    const char *kind = getenv("MEMORY") ? getenv("MEMORY") : "device";
    void *memory;
    expect("allocation",
           hipSuccess == (strcmp(kind, "pinned") == 0 ? hipHostMalloc(&memory, sizeof on_host, 0)
                          : strcmp(kind, "managed") == 0
                              ? hipMallocManaged(&memory, sizeof on_host, hipMemAttachGlobal)
                              : hipMalloc(&memory, sizeof on_host)));
    fill(on_host, COUNT, key);
    hipMemcpy(memory, on_host, sizeof on_host, hipMemcpyDefault);
    hipDeviceSynchronize();
    return memory;
}

static const int *copy_of(const int *memory) {
    hipMemcpy(on_host, memory, sizeof on_host, hipMemcpyDefault);
    return on_host;
}

static void expose(int *memory) {
    mapping = map(exposed = memory, sizeof on_host);
    trade_keys();
    meet();
}

SCENARIO(put_and_get) {
    int *own = on_gpu(ranks + rank);
    expose(on_gpu(rank));
    put(own, 3, right, HALF);
    put(own + 3, HALF - 3, right, HALF + 3);
    get(own + HALF, HALF, right, 0);
    settle();
    expect_filled("put", copy_of(exposed) + HALF, HALF, ranks + left);
    expect_filled("get", copy_of(own) + HALF, HALF, right);
    close_mapping();
}

/* Operands and results are in GPU memory. */
static void add_and_swap(int *target) {
    int *own = on_gpu(ranks + rank);
    expose(target);
    MUST(atomic(UCP_ATOMIC_OP_ADD, own, NULL, sizeof(int), right, remote(right, 0)));
    MUST(atomic(UCP_ATOMIC_OP_ADD, own + 1, own + HALF, sizeof(int), right, remote(right, 1)));
    MUST(atomic(UCP_ATOMIC_OP_SWAP, own + 2, own + HALF + 2, 2 * sizeof(int), right, remote(right, 2)));
    settle();
    const int *got = copy_of(exposed);
    for (int i = 0; i < 4; i++)
        expect("target", got[i] == pattern(ranks + left, i) + (i < 2 ? pattern(rank, i) : 0));
    got = copy_of(own) + HALF;
    expect("results",
           got[0] == pattern(right, 1) && got[2] == pattern(right, 2) && got[3] == pattern(right, 3));
    close_mapping();
}

/* UCX crashes if the target is plain device memory. */
SCENARIO(atomics) { add_and_swap(on_gpu(rank)); }

SCENARIO(atomics_on_the_host) {
    static int target[COUNT];
    fill(target, COUNT, rank);
    add_and_swap(target);
}
