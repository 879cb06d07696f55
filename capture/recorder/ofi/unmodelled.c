/* Reads, writes, atomics and collectives are recorded by name, so that a check counts them. */
#include <errno.h>

#include "ofi.h"

static void describe(struct call *call) {
    recorder.has_communicated = true;
    recorder.hidden_writers |= !call->nested;
    ofi_name_provider(ofi_call_of(call)->object);
}

static ssize_t count(struct ofi_call *whole) {
    static const struct handler handler = {.describe = describe};
    whole->call.result = whole->returned = ofi_forward(whole->next, whole->call.arguments);
    if (whole->returned != -EAGAIN) {
        ofi_enter(whole, &handler);
        call_leave(&whole->call);
    }
    return whole->returned;
}

/* clang-format off */
#define EACH_RMA(X, table) X(read, table, 1) X(readv, table, 2) X(readmsg, table, 3) X(write, table, 4) \
    X(writev, table, 5) X(writemsg, table, 6) X(inject_write, table, 7) X(writedata, table, 8) \
    X(inject_writedata, table, 9)
#define EACH_ATOMIC(X, table) X(atomic, table, 1) X(atomicv, table, 2) X(atomicmsg, table, 3) \
    X(inject_atomic, table, 4) X(fetch_atomic, table, 5) X(fetch_atomicv, table, 6) X(fetch_atomicmsg, table, 7) \
    X(compare_atomic, table, 8) X(compare_atomicv, table, 9) X(compare_atomicmsg, table, 10)
#define EACH_COLLECTIVE(X, table) X(barrier, table, 1) X(broadcast, table, 2) X(alltoall, table, 3) \
    X(allreduce, table, 4) X(allgather, table, 5) X(reduce_scatter, table, 6) X(reduce, table, 7) \
    X(scatter, table, 8) X(gather, table, 9) X(barrier2, table, 11)
#define DEFINE(name, table, entry) OFI_HOOK(name, fi_##name, table, entry, count)
#define LIST(name, table, entry) [entry] = hook_##name,
EACH_RMA(DEFINE, TABLE_RMA)
EACH_ATOMIC(DEFINE, TABLE_ATOMICS)
EACH_COLLECTIVE(DEFINE, TABLE_COLLECTIVES)
const struct hooks ofi_rma_hooks = {10, {EACH_RMA(LIST, )}};
const struct hooks ofi_atomic_hooks = {14, {EACH_ATOMIC(LIST, )}};
const struct hooks ofi_collective_hooks = {10, {EACH_COLLECTIVE(LIST, )}};
/* clang-format on */
