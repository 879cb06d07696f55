#include <stdatomic.h>

#include "hooks.h"
#include "vendor.h"

enum {
    MAX_LISTENERS = 4,
    STREAM_IN_LAUNCH_CONFIG = 4, /* in words */
    HIP_COPY_KIND = 3,           /* which argument */
    HIP_TO_HOST = 2,
    HIP_WITHIN_DEVICE = 3,
};

static sync_listener *_Atomic listeners[MAX_LISTENERS];

void sync_listen(sync_listener *listener) {
    for (int i = 0; i < MAX_LISTENERS; i++) {
        sync_listener *holder = NULL;
        if (atomic_compare_exchange_strong(&listeners[i], &holder, listener) || holder == listener)
            return;
    }
}

static void announce(const struct sync_call *call) {
    for (int i = 0; i < MAX_LISTENERS && listeners[i]; i++)
        listeners[i](call);
}

static void *stream_of(const struct hook *hook, const word arguments[ABI_MAX_PARAMS]) {
    word stream = hook->stream == NONE ? 0 : arguments[hook->stream];
    if (hook->action == ENQUEUE_CONFIGURED && arguments[0])
        stream = ((const word *)arguments[0])[STREAM_IN_LAUNCH_CONFIG];
    return !stream && hook->per_thread ? VENDOR_THREAD_STREAM : (void *)stream;
}

int sync_forward(const struct hook *hook, abi_function next, const word arguments[ABI_MAX_PARAMS],
                 void *return_address, const void *frame) {
    static const enum sync_kind kinds[] = {
        [WAIT_FOR_STREAM] = SYNC_STREAM,       [QUERY_STREAM] = SYNC_STREAM,
        [WAIT_FOR_EVENT] = SYNC_EVENT,         [QUERY_EVENT] = SYNC_EVENT,
        [WAIT_FOR_DEVICE] = SYNC_DEVICE,       [RECORD_EVENT] = SYNC_RECORD_EVENT,
        [ORDER_AFTER_EVENT] = SYNC_WAIT_EVENT, [DESTROY_STREAM] = SYNC_DESTROY_STREAM};
    enum action action = hook->action;
    int copy_kind = arguments[HIP_COPY_KIND];
    if (action == COPY_OF_KIND)
        action = copy_kind == HIP_TO_HOST         ? WAIT_FOR_STREAM
                 : copy_kind == HIP_WITHIN_DEVICE ? ENQUEUE
                                                  : UPLOAD;
    if (action == FREE || action == UPLOAD) {
        int result = abi_invoke(next, arguments);
        if (action == FREE)
            work_freed(arguments[0]);
        else if (result == 0)
            work_uploaded(stream_of(hook, arguments));
        return result;
    }
    if (action == ENQUEUE || action == ENQUEUE_CONFIGURED) {
        work_enqueued(stream_of(hook, arguments));
        return abi_invoke(next, arguments);
    }

    bool event_leads = action == WAIT_FOR_EVENT || action == QUERY_EVENT || action == RECORD_EVENT;
    struct sync_call call = {.kind = kinds[action],
                             .vendor = hook->vendor,
                             .stream = stream_of(hook, arguments),
                             .event = (void *)(event_leads                   ? arguments[0]
                                               : action == ORDER_AFTER_EVENT ? arguments[1]
                                                                             : 0),
                             .waits = action == WAIT_FOR_STREAM || action == WAIT_FOR_EVENT ||
                                      action == WAIT_FOR_DEVICE,
                             .return_address = (uintptr_t)return_address,
                             .frame = frame};
    if (call.waits)
        announce(&call);
    int result = abi_invoke(next, arguments);
    call.returned = true;
    call.succeeded = result == 0;
    if (call.succeeded)
        work_synchronised(&call);
    if (call.waits || result != VENDOR_NOT_READY)
        announce(&call);
    return result;
}
