/* Collectives are recorded by name only, so that the checker can count them as unchecked. */
#include <errno.h>

#include "ofi.h"

static void describe(struct call *call) {
    recorder.has_communicated = true;
    recorder.hidden_writers |= !call->nested;
    ofi_name_provider(ofi_call_of(call)->object);
}

static ssize_t count(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = describe};
    layer_call->call.result = layer_call->returned =
        ofi_forward(layer_call->next, layer_call->call.arguments);
    if (layer_call->returned != -EAGAIN) {
        ofi_enter(layer_call, &handler);
        call_leave(&layer_call->call);
    }
    return layer_call->returned;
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
