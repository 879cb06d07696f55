#include "timeline.h"

#include <stdlib.h>

#include "call.h"
#include "device/sync.h"
#include "map.h"

static struct timeline {
    struct stream stream; /* its id is 0 while the slot is free */
    bool destroyed;
    struct step *first, *last;
    int64_t added, passed, written; /* count half steps: each step has an entry and an exit */
    struct timeline_clock clock;
} timelines[TIMELINE_SLOTS];

static struct timeline_clock host; /* the steps that the host has waited for */
static struct map gpu_events;      /* from a GPU event to its vector clock */
/* `own_ticks` counts the increments of recorder.logical_time that this file made. */
static uint64_t tickets, own_ticks, unwritten;

static void join(struct timeline_clock *clock, const struct timeline_clock *other) {
    for (int i = 0; i < TIMELINE_SLOTS; i++)
        clock->over[i] = MAX(clock->over[i], other->over[i]);
}

/* Returns the stream's slot, or assigns an idle one, or returns NULL. A reused slot keeps its counts, so
 * that existing vector clocks stay valid. */
static struct timeline *timeline_of(const struct stream *stream) {
    struct timeline *idle = NULL;
    for (struct timeline *timeline = timelines; timeline < timelines + TIMELINE_SLOTS; timeline++) {
        if (timeline->stream.id == stream->id)
            return stream->id ? timeline : NULL;
        if (!timeline->first &&
            (!idle || timeline->stream.id == 0 || (idle->stream.id && timeline->destroyed)))
            idle = timeline;
    }
    if (idle) {
        idle->stream = *stream;
        idle->destroyed = false;
    }
    return idle;
}

/* Returns the vector clock of work that is put on the stream now. The null stream and blocking streams
 * wait for each other. */
static struct timeline_clock *next_on(struct timeline *own) {
    join(&own->clock, &host);
    for (struct timeline *other = timelines; other < timelines + TIMELINE_SLOTS; other++) {
        bool wait_for_each_other = (own->stream.is_null && other->stream.is_blocking) ||
                                   (other->stream.is_null && own->stream.is_blocking);
        if (other->stream.id && other->stream.context == own->stream.context && wait_for_each_other)
            join(&own->clock, &other->clock);
        own->clock.over[other - timelines] = MAX(own->clock.over[other - timelines], other->written / 2);
    }
    return &own->clock;
}

/* Whether the stream has passed the next entry or exit to be written. If that has no readback of its own, a
 * later readback shows it. */
static bool has_passed(struct timeline *timeline) {
    timeline->passed = MAX(timeline->passed, 2 * host.over[timeline - timelines]);
    int64_t half = timeline->written;
    for (const struct step *step = timeline->first; step && timeline->passed <= timeline->written; half++) {
        struct readback *mark = step->marks[half % 2];
        if (mark && !readback_finished(mark))
            return false;
        timeline->passed = mark ? half + 1 : timeline->passed;
        step = half % 2 ? step->next : step;
    }
    struct readback *own = timeline->first ? timeline->first->marks[timeline->written % 2] : NULL;
    return timeline->first && timeline->passed > timeline->written && (!own || readback_finished(own));
}

static bool follows_only_written(const struct step *step) {
    for (struct timeline *other = timelines; other < timelines + TIMELINE_SLOTS; other++)
        if (2 * step->after.over[other - timelines] > other->written)
            return false;
    return true;
}

static bool follows_all_written(const struct timeline *own) {
    for (struct timeline *other = timelines; other < timelines + TIMELINE_SLOTS; other++)
        if (other != own && other->written > 2 * own->first->after.over[other - timelines])
            return false;
    return own->first->host_ticks == recorder.logical_time - own_ticks;
}

/* Steps are written in the order of their tickets. But the exit of a step that waits for peers may depend
 * on any other stream's work, so it goes last. */
static uint64_t write_order(const struct timeline *timeline) {
    return timeline->first->ticket | (uint64_t)(timeline->written % 2 && timeline->first->waits_for_peers)
                                         << 63;
}

static void write_entry_or_exit(struct timeline *timeline) {
    struct step *step = timeline->first;
    bool exit = timeline->written % 2, ordered = follows_all_written(timeline);
    if (exit)
        timeline->first = step->next;
    if (exit && !step->next)
        timeline->last = NULL;
    timeline->written++;
    unwritten -= exit;
    recorder.logical_time++;
    own_ticks++;
    recorder.at_exit = exit;
    step->write(step, exit, ordered);
}

bool timeline_has_unwritten(void) { return unwritten > 0; }

NOINLINE void timeline_collect(void) {
    while (unwritten > 0) {
        struct timeline *next = NULL;
        for (struct timeline *timeline = timelines; timeline < timelines + TIMELINE_SLOTS; timeline++)
            if (timeline->first && (!next || write_order(timeline) < write_order(next)) &&
                has_passed(timeline) && follows_only_written(timeline->first))
                next = timeline;
        if (!next)
            return;
        write_entry_or_exit(next);
    }
}

/* The driver must not be asked about a destroyed stream's handle, since CUDA's driver crashes on that. */
static void note_destroyed(const struct sync_call *call) {
    stream_forget(call->vendor, call->stream);
    for (struct timeline *timeline = timelines; timeline < timelines + TIMELINE_SLOTS; timeline++)
        timeline->destroyed |=
            timeline->stream.vendor == call->vendor && timeline->stream.handle == call->stream;
}

static void apply_sync_call(void *context) {
    const struct sync_call *call = context;
    if (call->kind == SYNC_DESTROY_STREAM)
        return note_destroyed(call);
    struct timeline_clock *event = map_get(&gpu_events, (uintptr_t)call->event);
    bool on_stream = call->kind != SYNC_EVENT && call->kind != SYNC_DEVICE;
    struct stream stream = on_stream ? stream_identify(call->vendor, call->stream) : (struct stream){0};
    struct timeline *own = on_stream && call->returned && call->succeeded ? timeline_of(&stream) : NULL;
    if (own && call->kind == SYNC_STREAM)
        join(&host, &own->clock);
    if (own && call->kind == SYNC_WAIT_EVENT && event)
        join(&own->clock, event);
    if (own && call->kind == SYNC_RECORD_EVENT) {
        map_put(&gpu_events, (uintptr_t)call->event, event = event ?: recorder_allocate(1, sizeof *event));
        *event = *next_on(own);
    }
    /* A wait for an event or for the device needs no clock update: the readbacks show which steps have
     * finished. */
    if (call->waits || call->kind <= SYNC_DEVICE)
        timeline_collect();
}

static void listen(const struct sync_call *call) {
    if (call->kind != SYNC_LAUNCH_GRAPH)
        recorder_run(apply_sync_call, (void *)call);
}

bool timeline_follows(const struct stream *stream) {
    sync_listen(listen);
    return timeline_of(stream);
}

void timeline_add(const struct stream *stream, struct step *step) {
    struct timeline *own = timeline_of(stream);
    step->next = NULL;
    step->after = *next_on(own);
    step->ticket = ++tickets;
    step->host_ticks = recorder.logical_time - own_ticks;
    *(own->last ? &own->last->next : &own->first) = step;
    own->last = step;
    own->added += 2;
    own->clock.over[own - timelines] = own->added / 2;
    unwritten++;
}
