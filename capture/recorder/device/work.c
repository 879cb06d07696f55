#include "work.h"

#include <pthread.h>
#include <stdatomic.h>

#include "device.h"

enum { MAX_CONTEXTS = 64, MAX_BUSY = 64, MAX_EVENTS = 256 };

/* A point on a stream: its latest work, or the last work before an event. */
struct progress {
    gpu_context context; /* 0 matches any */
    const void *stream;
    uint64_t work;
};

atomic_bool device_has_had_work;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t last_work;
static struct progress busy[MAX_BUSY]; /* the streams with pending work */
static atomic_int busy_count;
static _Atomic uint64_t anywhere; /* the latest work on an unknown stream; 0 once it is over */
static atomic_bool may_be_unseen;

static struct context {
    gpu_context id;
    uint64_t synchronised;  /* all work up to this is over */
    uint64_t blocking_copy; /* the latest on the null stream, until it has landed */
} contexts[MAX_CONTEXTS];
static int context_count;

/* A direct-mapped table. If an event is displaced, the work before it only stays pending for longer. */
static struct recorded_event {
    const void *event;
    struct progress follows;
} events[MAX_EVENTS];

/* A stream's key in `busy`. The address of a thread-local variable stands for the thread's default stream. */
static const void *key_of(void *stream) {
    static __thread __attribute__((tls_model("initial-exec"))) char own_stream;
    return stream == VENDOR_THREAD_STREAM ? &own_stream : stream ? stream : VENDOR_LEGACY_STREAM;
}

static struct context *find_context(gpu_context id) {
    for (int i = 0; i < context_count; i++)
        if (contexts[i].id == id)
            return &contexts[i];
    return NULL;
}

/* Returns NULL if there are too many. */
static struct context *use_context(gpu_context id) {
    struct context *context = find_context(id);
    if (!context && context_count < MAX_CONTEXTS) {
        context = &contexts[context_count++];
        context->id = id;
    }
    if (!context)
        work_may_be_unseen();
    return context;
}

static int find_busy(gpu_context context, const void *stream) {
    int at = 0;
    while (at < busy_count && (busy[at].context != context || busy[at].stream != stream))
        at++;
    return at;
}

static uint64_t number_new_work(void) {
    atomic_store_explicit(&device_has_had_work, true, memory_order_relaxed);
    return ++last_work;
}

static void add(gpu_context context, const void *stream) {
    use_context(context);
    int at = find_busy(context, stream);
    if (at == MAX_BUSY) {
        anywhere = number_new_work();
        return;
    }
    busy[at] = (struct progress){context, stream, number_new_work()};
    if (at == busy_count)
        busy_count++;
}

/* Notes that the work up to `done` has finished. A NULL stream stands for every stream of the context. */
static void finish(struct progress done) {
    for (int at = busy_count; at-- > 0;) {
        bool in_context = !done.context || busy[at].context == done.context;
        bool on_stream = !done.stream || busy[at].stream == done.stream;
        if (in_context && on_stream && busy[at].work <= done.work)
            busy[at] = busy[--busy_count];
    }
    struct context *context = find_context(done.context);
    bool covers_null_stream = !done.stream || done.stream == VENDOR_LEGACY_STREAM;
    if (context && covers_null_stream && context->blocking_copy <= done.work)
        context->blocking_copy = 0;
}

/* Work on an unknown stream is over once every context has been synchronised since. */
static void finish_context(gpu_context id, uint64_t latest) {
    struct context *context = id ? use_context(id) : NULL;
    if (!context)
        return;
    finish((struct progress){id, NULL, latest});
    context->synchronised = MAX(context->synchronised, latest);
    for (int i = 0; i < context_count; i++)
        if (contexts[i].synchronised < anywhere)
            return;
    anywhere = 0;
}

static void note_blocking_copy(gpu_context id, void *stream) {
    struct context *context = use_context(id);
    if (context && key_of(stream) == VENDOR_LEGACY_STREAM)
        context->blocking_copy = number_new_work();
}

uint64_t work_latest(void) { return last_work; }

void work_enqueued(gpu_context context, void *stream) {
    pthread_mutex_lock(&lock);
    add(context, key_of(stream));
    pthread_mutex_unlock(&lock);
}

void work_enqueued_anywhere(void) {
    pthread_mutex_lock(&lock);
    anywhere = number_new_work();
    pthread_mutex_unlock(&lock);
}

/* An upload's last bytes land too soon to count as pending work. device_await_null_stream waits for them. */
void work_uploaded(gpu_context context, void *stream) {
    pthread_mutex_lock(&lock);
    finish((struct progress){context, key_of(stream), last_work});
    note_blocking_copy(context, stream);
    pthread_mutex_unlock(&lock);
}

void work_copied(gpu_context context, void *stream) {
    pthread_mutex_lock(&lock);
    add(context, key_of(stream));
    note_blocking_copy(context, stream);
    pthread_mutex_unlock(&lock);
}

void work_synchronised(const struct sync_call *call, uint64_t latest) {
    pthread_mutex_lock(&lock);
    struct progress so_far = {call->context, key_of(call->stream), latest};
    struct recorded_event *recorded =
        &events[((uintptr_t)call->event * 0x9e3779b97f4a7c15u >> 32) % MAX_EVENTS];
    if (call->kind == SYNC_STREAM)
        finish(so_far);
    if (call->kind == SYNC_RECORD_EVENT)
        *recorded = (struct recorded_event){call->event, so_far};
    if (call->kind == SYNC_EVENT && recorded->event == call->event)
        finish(recorded->follows);
    if (call->kind == SYNC_DEVICE)
        finish_context(call->context, latest);
    pthread_mutex_unlock(&lock);
}

static struct null_stream_work on_null_stream(const struct context *context) {
    int at = find_busy(context->id, VENDOR_LEGACY_STREAM);
    uint64_t enqueued = at < busy_count ? busy[at].work : 0;
    return (struct null_stream_work){context->id, MAX(enqueued, context->blocking_copy),
                                     context->blocking_copy > enqueued};
}

bool work_on_any_null_stream(void) {
    pthread_mutex_lock(&lock);
    bool any = false;
    for (int i = 0; i < context_count && !any; i++)
        any = on_null_stream(&contexts[i]).latest != 0;
    pthread_mutex_unlock(&lock);
    return any;
}

struct null_stream_work work_on_null_stream(gpu_context id) {
    pthread_mutex_lock(&lock);
    const struct context *context = find_context(id);
    struct null_stream_work work = context ? on_null_stream(context) : (struct null_stream_work){0};
    pthread_mutex_unlock(&lock);
    return work;
}

void work_on_null_stream_seen(struct null_stream_work work, bool finished) {
    pthread_mutex_lock(&lock);
    if (finished)
        finish((struct progress){work.context, VENDOR_LEGACY_STREAM, work.latest});
    else if (work.is_blocking_copy) /* it is waited for only once, and then counts as ordinary work */
        add(work.context, VENDOR_LEGACY_STREAM);
    pthread_mutex_unlock(&lock);
}

bool work_seen_pending(void) { return busy_count > 0 || anywhere != 0; }

void work_may_be_unseen(void) { may_be_unseen = device_has_had_work = true; }

bool device_work_pending(void) { return work_seen_pending() || may_be_unseen; }
