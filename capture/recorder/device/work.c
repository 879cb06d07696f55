/* Keeps count of the GPU work that the program has enqueued and not yet waited for, and of what it has freed.
 * It never asks the driver, and where it loses track it errs towards "pending". */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "device.h"
#include "hooks.h"

enum { MAX_BUSY = 64, MAX_EVENTS = 256, MAX_FREED = 256 };

/* The latest work on a stream, or all the work that an event follows. */
struct progress {
    const void *stream;
    uint64_t work;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_work;
static struct progress busy[MAX_BUSY];
static atomic_int busy_count;
static _Atomic uint64_t upload; /* the null stream's latest, which is too brief to count as pending */
static atomic_bool lost_track, may_be_unseen;
static struct recorded_event {
    const void *event;
    struct progress follows;
} events[MAX_EVENTS];

static const void *key_of(void *stream) {
    static __thread __attribute__((tls_model("initial-exec"))) char own_stream;
    return stream == VENDOR_THREAD_STREAM ? &own_stream : stream ? stream : VENDOR_LEGACY_STREAM;
}

static int find_busy(const void *stream) {
    int at = 0;
    while (at < busy_count && busy[at].stream != stream)
        at++;
    return at;
}

void work_enqueued(void *stream) {
    pthread_mutex_lock(&lock);
    int at = find_busy(key_of(stream));
    if (at == MAX_BUSY)
        lost_track = true;
    else
        busy[at] = (struct progress){key_of(stream), ++last_work};
    if (at == busy_count && at < MAX_BUSY)
        busy_count++;
    pthread_mutex_unlock(&lock);
}

static void finish(struct progress done) {
    if (done.stream == VENDOR_LEGACY_STREAM && upload <= done.work)
        upload = 0;
    int at = find_busy(done.stream);
    if (at < busy_count && busy[at].work <= done.work)
        busy[at] = busy[--busy_count];
}

void work_synchronised(const struct sync_call *call) {
    pthread_mutex_lock(&lock);
    struct progress so_far = {key_of(call->stream), last_work};
    struct recorded_event *recorded =
        &events[((uintptr_t)call->event * 0x9e3779b97f4a7c15u >> 32) % MAX_EVENTS];
    if (call->kind == SYNC_STREAM)
        finish(so_far);
    if (call->kind == SYNC_RECORD_EVENT)
        *recorded = (struct recorded_event){call->event, so_far};
    if (call->kind == SYNC_EVENT && recorded->event == call->event)
        finish(recorded->follows);
    if (call->kind == SYNC_DEVICE) {
        busy_count = 0;
        upload = 0;
        lost_track = false;
    }
    pthread_mutex_unlock(&lock);
}

void work_uploaded(void *stream) {
    pthread_mutex_lock(&lock);
    finish((struct progress){key_of(stream), last_work});
    if (key_of(stream) == VENDOR_LEGACY_STREAM)
        upload = ++last_work;
    pthread_mutex_unlock(&lock);
}

struct null_stream_work work_on_null_stream(void) {
    if (busy_count == 0 && !upload)
        return (struct null_stream_work){0};
    pthread_mutex_lock(&lock);
    int at = find_busy(VENDOR_LEGACY_STREAM);
    struct null_stream_work work = {at < busy_count ? busy[at].work : upload, at == busy_count};
    pthread_mutex_unlock(&lock);
    return work;
}

void work_on_null_stream_seen(struct null_stream_work work, bool finished) {
    if (!finished && work.is_upload)
        work_enqueued(NULL);
    if (!finished)
        return;
    pthread_mutex_lock(&lock);
    finish((struct progress){VENDOR_LEGACY_STREAM, work.latest});
    pthread_mutex_unlock(&lock);
}

bool work_seen_pending(void) { return busy_count > 0 || lost_track; }

void work_may_be_unseen(void) { may_be_unseen = true; }

bool device_work_pending(void) { return work_seen_pending() || may_be_unseen; }

static uintptr_t freed[MAX_FREED];
static atomic_int freed_count; /* MAX_FREED + 1 once some are lost */

void work_freed(uintptr_t start) {
    pthread_mutex_lock(&lock);
    if (freed_count < MAX_FREED)
        freed[freed_count] = start;
    freed_count += freed_count <= MAX_FREED;
    pthread_mutex_unlock(&lock);
}

bool device_each_freed(void (*visit)(uintptr_t start)) {
    if (freed_count == 0)
        return true;
    uintptr_t starts[MAX_FREED];
    pthread_mutex_lock(&lock);
    int count = atomic_exchange(&freed_count, 0);
    memcpy(starts, freed, MIN(count, MAX_FREED) * sizeof *starts);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < MIN(count, MAX_FREED); i++)
        visit(starts[i]);
    return count <= MAX_FREED;
}
