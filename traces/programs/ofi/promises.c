/* Each scenario writes once, does one thing that may promise its arrival, and only then lets ofi-late-write
 * deliver it. None looks at the bytes. */
#include "fabric.h"

#include <rdma/fi_rma.h>

enum { COUNT = 8, SLOT = COUNT * sizeof(int) };

static int out[COUNT], in[COUNT];

#ifdef ON_GPU
#include <hip/hip_runtime.h>

/* These providers can reach only the kind of GPU memory that the host can. */
static void *new_memory(size_t size) {
    void *memory;
    require("hipMallocManaged", hipMallocManaged(&memory, size, hipMemAttachGlobal));
    return memory;
}
#else
#define new_memory allocate
#endif

static struct fid_mr *region;
static uint64_t key, base;

static void begin(void) {
    int *memory = new_memory(4 * SLOT);
    blank(memory, 4 * COUNT);
    fill(out, COUNT, rank);
    require("fi_mr_reg",
            fi_mr_reg(domain, memory, 4 * SLOT, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &region, NULL));
    key = exchange(fi_mr_key(region));
    base = exchange(addresses_are_virtual ? (uintptr_t)memory : 0);
    tell();
}

static void write_once(void) {
    begin();
    POST(fi_write(sender, out, sizeof out, NULL, peer, base, key, context()));
    await_own(1);
}

static void end(void) {
    tell();
    tell();
    POST(fi_readv(sender, &(struct iovec){in, sizeof in}, NULL, 1, peer, base + SLOT, key, context()));
    await_own(1);
    tell();
    tell();
    require("fi_close", fi_close(&region->fid));
}

SCENARIO(by_message) {
    write_once();
    end();
}

SCENARIO(by_fence) {
    write_once();
    struct fi_rma_iov elsewhere = {base + 3 * SLOT, sizeof(int), key};
    struct fi_msg_rma message = {
        &(struct iovec){out, sizeof(int)}, NULL, 1, peer, &elsewhere, 1, context(), 0};
    POST(fi_writemsg(sender, &message,
                     FI_COMPLETION | FI_DELIVERY_COMPLETE | (setting("FENCE", 0) ? FI_FENCE : 0)));
    await_own(1);
    end();
}

SCENARIO(by_data) {
    if (!setting("WITH_DATA", 0))
        return by_message();
    begin();
    POST(fi_writedata(sender, out, sizeof out, NULL, 5, peer, base, key, context()));
    await_own(1);
    await_incoming(1);
    end();
}

SCENARIO(by_count) {
    write_once();
    while (remote_writes && fi_cntr_read(remote_writes) < 1)
        progress();
    end();
}
