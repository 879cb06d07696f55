/* Collectives are recorded by name, so that a check counts them. */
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
#define EACH_COLLECTIVE(X) X(barrier, 1) X(broadcast, 2) X(alltoall, 3) \
    X(allreduce, 4) X(allgather, 5) X(reduce_scatter, 6) X(reduce, 7) \
    X(scatter, 8) X(gather, 9) X(barrier2, 11)
#define DEFINE(name, entry) OFI_HOOK(name, fi_##name, TABLE_COLLECTIVES, entry, count)
#define LIST(name, entry) [entry] = hook_##name,
EACH_COLLECTIVE(DEFINE)
const struct hooks ofi_collective_hooks = {10, {EACH_COLLECTIVE(LIST)}};
/* clang-format on */
