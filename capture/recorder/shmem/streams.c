/* On-stream calls, which only enqueue their operation. Each gets two events:
 * 1. One is written as the host makes the call, with FLAG_QUEUED. Readbacks (../device/readback.h) are
 *    enqueued before and after the library's own work.
 * 2. The other is written once the stream has run the operation, with the snapshots from those readbacks. */
#include <stdlib.h>
#include <string.h>

#include "../cached_malloc.h"
#include "../timeline.h"
#include "../window_snapshot.h"
#include "shmem.h"

enum { MOST_SEGMENTS = 16 };

/* An operation that waits on its stream. Arrays of two have the readbacks before it and after it. */
struct queued {
    struct step step;
    struct event event;
    struct stream stream;
    struct transfer *transfer; /* it is never started, and only describes the buffers */
    struct layout *target_type;
    struct readback *buffers[2][MOST_SEGMENTS], *snapshots[2], *markers[2];
    struct {
        int64_t size;
        unsigned char bytes[sizeof(long double)];
    } values[SIDE_COMPARE + 1];
    bool fetches_later; /* a nonblocking get, whose data no readback can be sure to see */
};

static const struct operation *operation_of(const struct queued *queued) {
    return &operations[queued->event.operation];
}

static void keep_readback(struct queued *queued, bool after, struct readback **place,
                          struct readback *readback) {
    *place = readback;
    queued->step.marks[after] = readback ?: queued->step.marks[after];
}

static void readback_buffer(struct queued *queued, bool after) {
    const struct buffer *buffer = &queued->transfer->buffers[after ? SIDE_RECV : SIDE_SEND];
    for (int64_t i = 0;
         buffer->size > 0 && buffer->segment_count <= MOST_SEGMENTS && i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        if (segment_is_dense(&segment))
            keep_readback(queued, after, &queued->buffers[after][i],
                          readback_range(&queued->stream, (struct readback_request){
                                                              .start = segment.address,
                                                              .length = segment_size(&segment),
                                                              .side = buffer->side,
                                                              .budget = buffer->budget,
                                                              .target_offset = buffer->target_offset,
                                                              .segment = i,
                                                              .one_of_several = buffer->segment_count > 1}));
    }
}

/* Enqueues the readbacks before or after the operation. A wait's words are read before the windows are, so
 * that the window snapshot holds all the data whose arrival those words signal. */
static void readback_side(const struct call *call, bool after) {
    struct queued *queued = shmem_call_of(call)->queued;
    const int64_t *field = queued->event.field;
    if (call->operation->kind == KIND_WATCH)
        keep_readback(
            queued, after, &queued->buffers[after][0],
            readback_range(&queued->stream,
                           (struct readback_request){.start = call_argument(call, ROLE_ADDRESS),
                                                     .length = field[FIELD_TARGET_COUNT] *
                                                               layout_scalar(call->operation->element)->size,
                                                     .side = after ? SIDE_RECV : SIDE_SEND,
                                                     .budget = BUDGET_WORDS,
                                                     .target_offset = -1,
                                                     .one_of_several = true}));
    else if (queued->transfer && !(after && queued->fetches_later))
        readback_buffer(queued, after);
    if (call->may_observe_any_window ||
        (after && call->operation->kind == KIND_SYNC && shmem_call_of(call)->context->reached_self))
        keep_readback(queued, after, &queued->snapshots[after],
                      readback_windows(&queued->stream, EVERY_WINDOW));
    if (!queued->step.marks[after] && (after || queued->step.waits_for_peers))
        keep_readback(queued, after, &queued->markers[after], readback_marker(&queued->stream));
}

static void write_readbacks(struct queued *queued, bool after, bool ordered) {
    /* Both readings of a wait's words are written at its exit, as for a wait on the host. */
    bool watches = operation_of(queued)->kind == KIND_WATCH;
    for (int side = watches ? 0 : after; side <= after && (after || !watches); side++)
        for (struct readback **readback = queued->buffers[side];
             readback < queued->buffers[side] + MOST_SEGMENTS; readback++) {
            if (*readback && readback_finished(*readback))
                readback_write(*readback, queued->event.seq, side ? MARK_FINAL : MARK_INITIAL);
            readback_release(*readback);
        }
    /* A window snapshot is written only if it is sure to have come after all that has been written. */
    if (queued->snapshots[after] && ordered)
        readback_write(queued->snapshots[after], 0, 0);
    readback_release(queued->snapshots[after]);
    readback_release(queued->markers[after]);
}

static void write_entry(struct queued *queued, bool ordered) {
    queued->event.field[FIELD_FLAGS] |= ordered ? 0 : FLAG_UNORDERED;
    event_enter(&queued->event);
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        transfer_keep_value(queued->event.seq, side, queued->values[side].bytes, queued->values[side].size,
                            BUDGET_WORDS);
    write_readbacks(queued, false, ordered);
}

static void discard(struct queued *queued) {
    if (queued->transfer)
        transfer_release(queued->transfer);
    layout_release(queued->target_type);
    cached_free(queued->event.args);
    free(queued);
}

static void write_half(struct step *step, bool exit, bool ordered) {
    struct queued *queued = (struct queued *)step;
    if (!exit)
        return write_entry(queued, ordered);
    event_returned();
    write_readbacks(queued, true, ordered);
    struct journal_completion completion = {.request = queued->event.seq,
                                            .bytes = -1,
                                            .outcome =
                                                queued->fetches_later ? OUTCOME_ABANDONED : OUTCOME_DONE};
    if (queued->transfer)
        journal_write(RECORD_COMPLETION, &completion, sizeof completion);
    queued->event.field[FIELD_HANDLE] = operation_of(queued)->kind == KIND_WATCH;
    event_exit(&queued->event, 0, 0);
    discard(queued);
}

static void keep_values(struct queued *queued, const struct call *call) {
    if (call->operation->kind != KIND_ACCESS)
        return;
    if (call_takes(call, ROLE_VALUE))
        memcpy(queued->values[SIDE_SEND].bytes, shmem_value(call, ROLE_VALUE),
               queued->values[SIDE_SEND].size = layout_scalar(call->operation->element)->size);
    if (call_takes(call, ROLE_SIGNAL))
        memcpy(queued->values[SIDE_COMPARE].bytes, &(word){call_argument(call, ROLE_SIGNAL_VALUE)},
               queued->values[SIDE_COMPARE].size = sizeof(word));
}

static void describe(struct call *call) {
    const struct handler *plain = shmem_handler_of(call->operation->kind);
    struct stream stream = stream_identify(shmem.vendor, (void *)call_argument(call, ROLE_STREAM));
    if (plain->describe)
        plain->describe(call);
    enum kind kind = call->operation->kind;
    bool followed =
        kind != KIND_UNMODELLED && !stream_is_building_graph(&stream) && timeline_follows(&stream);
    struct team *team = kind == KIND_COLLECTIVE && followed ? shmem_team(call) : NULL;
    if (team) /* PEs enqueue collectives in one order, whatever order their streams run them in */
        event_add(&call->event, ROLE_KEY, ++team->queued);
    call->event.field[FIELD_STREAM] = stream.id;
    call->event.field[FIELD_FLAGS] |= call->operation->flags;

    struct queued *queued = shmem_call_of(call)->queued = recorder_allocate(1, sizeof *queued);
    *queued = (struct queued){
        .step = {.write = write_half, .waits_for_peers = kind == KIND_WATCH || kind == KIND_COLLECTIVE},
        .event = call->event,
        .stream = stream,
        .transfer = call->transfer,
        .target_type = kind == KIND_ACCESS ? call->subject : NULL,
        .fetches_later = call->operation->form == FORM_NONBLOCKING && call_takes(call, ROLE_RECV_BUFFER)};
    queued->event.arg_capacity = call->event.arg_count;
    queued->event.args = cached_malloc(call->event.arg_count * sizeof(int64_t));
    if (call->event.arg_count)
        memcpy(queued->event.args, call->event.args, call->event.arg_count * sizeof(int64_t));
    keep_values(queued, call);
    call->event.field[FIELD_FLAGS] |= FLAG_QUEUED | (followed ? 0 : FLAG_UNFOLLOWED);
}

static void enter(struct call *call) {
    if (!(call->event.field[FIELD_FLAGS] & FLAG_UNFOLLOWED))
        readback_side(call, false);
}

static void leave(struct call *call) {
    struct queued *queued = shmem_call_of(call)->queued;
    if (call->event.field[FIELD_FLAGS] & FLAG_UNFOLLOWED)
        return discard(queued);
    if (call->result != 0 || !timeline_follows(&queued->stream)) {
        for (int i = 0; i < MOST_SEGMENTS; i++)
            readback_release(queued->buffers[0][i]);
        readback_release(queued->snapshots[0]);
        readback_release(queued->markers[0]);
        return discard(queued);
    }
    readback_side(call, true);
    queued->event.site = call->event.site;
    queued->event.field[FIELD_PARENT] = call->event.seq;
    timeline_add(&queued->stream, &queued->step);
}

const struct handler shmem_stream_handler = {.describe = describe, .enter = enter, .exit = leave};
