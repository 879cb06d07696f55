/* Forwards the program's GPU calls, and notes which of them enqueue work and which show that work has
 * finished. */
#include <stdatomic.h>

#include "device.h"
#include "hooks.h"
#include "work.h"

enum {
    MAX_LISTENERS = 4,
    LAUNCH_WORDS = 7,  /* in each structure of a launch on several devices */
    HIP_COPY_KIND = 3, /* which argument */
    HIP_TO_DEVICE = 1,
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

static void *stream_of(const struct hook *hook, const word *words) {
    if (hook->action == ENQUEUE_CONFIGURED)
        words = (const word *)words[0];
    word stream = hook->stream == NONE || !words ? 0 : words[hook->stream];
    return !stream && hook->per_thread ? VENDOR_THREAD_STREAM : (void *)stream;
}

static enum action action_of(const struct hook *hook, const word *words) {
    if (hook->action != COPY_OF_KIND)
        return hook->action;
    switch ((int)words[HIP_COPY_KIND]) {
    case HIP_TO_DEVICE:
        return UPLOAD;
    case HIP_TO_HOST:
        return WAIT_FOR_STREAM;
    case HIP_WITHIN_DEVICE:
        return ENQUEUE;
    default:
        return COPY;
    }
}

/* A call that is made without a context should fail, and CUDA's runtime then creates one and tries again.
 * If it succeeds all the same, its stream is not known. */
static word enqueue(const struct hook *hook, hook_function *next, const struct hook_arguments *arguments) {
    void *stream = stream_of(hook, arguments->words);
    gpu_context context = stream_context(hook->vendor, stream);
    if (context)
        work_enqueued(context, stream);
    int result = hook_invoke(next, arguments);
    if (!context && result == 0)
        work_enqueued_anywhere();
    return result;
}

static void count_each_launch(const struct hook *hook, const word *launches, int count) {
    for (int i = 0; launches && i < count; i++) {
        void *stream = stream_of(hook, launches + i * LAUNCH_WORDS);
        gpu_context context = stream_context(hook->vendor, stream);
        if (context)
            work_enqueued(context, stream);
    }
}

static word copy(const struct hook *hook, bool is_upload, hook_function *next,
                 const struct hook_arguments *arguments) {
    void *stream = stream_of(hook, arguments->words);
    gpu_context context = stream_context(hook->vendor, stream);
    int result = hook_invoke(next, arguments);
    if (result != 0)
        return result;
    if (!context)
        work_enqueued_anywhere();
    else if (is_upload)
        work_uploaded(context, stream);
    else
        work_copied(context, stream);
    return result;
}

static struct sync_call describe(const struct hook *hook, enum action action, const word *words) {
    static const enum sync_kind kinds[] = {
        [WAIT_FOR_STREAM] = SYNC_STREAM,       [QUERY_STREAM] = SYNC_STREAM,
        [WAIT_FOR_EVENT] = SYNC_EVENT,         [QUERY_EVENT] = SYNC_EVENT,
        [WAIT_FOR_DEVICE] = SYNC_DEVICE,       [WAIT_FOR_CONTEXT] = SYNC_DEVICE,
        [RECORD_EVENT] = SYNC_RECORD_EVENT,    [ORDER_AFTER_EVENT] = SYNC_WAIT_EVENT,
        [DESTROY_STREAM] = SYNC_DESTROY_STREAM};
    struct sync_call call = {.kind = kinds[action], .vendor = hook->vendor, .stream = stream_of(hook, words)};
    call.waits = action == WAIT_FOR_STREAM || action == WAIT_FOR_EVENT || call.kind == SYNC_DEVICE;
    if (call.kind == SYNC_EVENT || call.kind == SYNC_RECORD_EVENT)
        call.event = (void *)words[0];
    if (call.kind == SYNC_WAIT_EVENT)
        call.event = (void *)words[1];
    if (action == WAIT_FOR_CONTEXT && words[0])
        call.context = words[0];
    else if (call.kind != SYNC_EVENT && stream_is_default(call.stream))
        call.context = stream_context(hook->vendor, call.stream);
    return call;
}

static word synchronise(struct sync_call call, hook_function *next, const struct hook_arguments *arguments) {
    if (call.waits)
        announce(&call);
    uint64_t latest = work_latest();
    int result = hook_invoke(next, arguments);
    call.returned = true;
    call.succeeded = result == 0;
    if (call.succeeded)
        work_synchronised(&call, latest);
    if (call.waits || result != VENDOR_NOT_READY)
        announce(&call);
    return result;
}

word sync_forward(const struct hook *hook, hook_function *next, const struct hook_arguments *arguments) {
    const word *words = arguments->words;
    enum action action = action_of(hook, words);
    switch (action) {
    case ENQUEUE:
    case ENQUEUE_CONFIGURED:
        return enqueue(hook, next, arguments);
    case ENQUEUE_GRAPH:
        announce(&(struct sync_call){.kind = SYNC_LAUNCH_GRAPH});
        return enqueue(hook, next, arguments);
    case ENQUEUE_EACH:
        count_each_launch(hook, (const word *)words[0], words[1]);
        return hook_invoke(next, arguments);
    case ENQUEUE_ANYWHERE:
        work_enqueued_anywhere();
        return hook_invoke(next, arguments);
    case UPLOAD:
    case COPY:
        return copy(hook, action == UPLOAD, next, arguments);
    case FREE: {
        word result = hook_invoke(next, arguments);
        device_freed(words[0]);
        return result;
    }
    default:
        return synchronise(describe(hook, action, words), next, arguments);
    }
}
