#include "post.h"

#include <errno.h>
#include <time.h>

static struct post *post_of(const struct call *call) { return (struct post *)call; }

void post_decode(struct post *post, enum side side, enum counted kind) {
    const struct call *call = &post->layer_call.call;
    bool is_inject = call->operation->form == FORM_BLOCKING;
    post->side = side;
    post->direction = &post->layer_call.object->endpoint.sides[side];
    post->counter = ofi_counter_of(post->layer_call.object, kind);
    post->address = call_argument(call, ROLE_ADDRESS);
    post->context = call_argument(call, ROLE_CONTEXT);
    post->data = call_argument(call, ROLE_SIGNAL_VALUE);
    post->flags = call_takes(call, ROLE_OPTIONS) ? call_argument(call, ROLE_OPTIONS)
                  : is_inject                    ? FI_INJECT
                                                 : post->direction->flags & ~FI_REMOTE_CQ_DATA;
    bool gives_data = call_takes(call, ROLE_SIGNAL_VALUE) || post->flags & FI_REMOTE_CQ_DATA;
    post->has_data = side == SIDE_SEND && gives_data && post->layer_call.object->domain.data_size > 0;
    post->has_entry =
        post->direction->queue && !is_inject && (!post->direction->selective || post->flags & FI_COMPLETION);
}

struct transfer *post_create_transfer(struct call *call) {
    const struct post *post = post_of(call);
    struct transfer *transfer = call->transfer = transfer_create();
    recorder.has_communicated = true;
    ofi_name_provider(post->layer_call.object);
    transfer->operation = call->operation;
    transfer->nested = call->nested;
    /* In these modes the provider writes to a context, which often lies next to its buffer. */
    transfer->writes_unseen = post->layer_call.object->endpoint.mode & (FI_CONTEXT | FI_CONTEXT2);
    if (post->flags)
        event_add(&call->event, ROLE_OPTIONS, post->flags);
    if (post->side == SIDE_SEND)
        event_add(&call->event, ROLE_IDENTITY, post->peer);
    /* A retry is recorded after it was made. A peer may have answered by then, so no snapshot of exposed
     * memory is taken for its entry. */
    if (post->is_retry)
        call->observed_at = recorder.logical_time;
    return transfer;
}

void post_describe_buffers(struct call *call) {
    transfer_describe(call->transfer, &call->event);
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        layout_release(call->transfer->buffers[side].first.type);
}

/* Whether an entry or a counter will complete the transfer after its call has returned. */
static bool ends_later(const struct post *post) {
    const struct transfer *transfer = post->layer_call.call.transfer;
    bool has_buffer =
        buffer_exists(&transfer->buffers[SIDE_SEND]) || buffer_exists(&transfer->buffers[SIDE_RECV]);
    return (post->has_entry || ofi_counter_shows_completion(post->counter)) && has_buffer &&
           !transfer->blocking;
}

void post_expect_entry(struct post *post, struct pending expected) {
    expected.endpoint = post->layer_call.object;
    expected.context = post->context;
    expected.side = post->side;
    post->pending = ofi_expect(expected);
}

/* The completion is expected before the call is made, since another thread may read the entry or the
 * counter before it returns. */
void post_enter(struct call *call, struct pending expected) {
    struct post *post = post_of(call);
    struct transfer *awaited = ends_later(post) ? call->transfer : NULL;
    transfer_set_id(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
    if (post->counter)
        ofi_counter_expect(post->counter, awaited);
    if (!post->has_entry)
        return;
    expected.transfer = awaited;
    call->transfer->references += awaited != NULL;
    post_expect_entry(post, expected);
}

void post_withdraw(void *context) {
    struct post *post = context;
    if (post->pending)
        ofi_withdraw(post->direction->queue, post->context, post->pending);
}

void post_leave(struct call *call) {
    struct post *post = post_of(call);
    struct transfer *transfer = call->transfer;
    struct journal_completion end = {.outcome = OUTCOME_DONE, .bytes = -1};
    if (call->result != 0) {
        end.outcome = OUTCOME_CANCELLED;
        post_withdraw(post);
    } else if (!transfer->blocking && post->followed && post->side == SIDE_SEND) {
        end.outcome = OUTCOME_ABANDONED;
    }
    if (post->counter)
        ofi_counter_posted(post->counter, call->result == 0);
    if (call->result != 0 || !ends_later(post))
        transfer_complete(transfer, end);
    else if (!call->nested)
        transfer_watch(transfer, WATCH_IF_CHEAP);
    transfer_release(transfer);
    call->may_observe_any_window = false;
}

static void forward(struct ofi_call *layer_call) {
    layer_call->call.result = layer_call->returned =
        ofi_forward(layer_call->next, layer_call->call.arguments);
}

static void record_and_post(struct ofi_call *layer_call, const struct handler *handler) {
    ofi_enter(layer_call, handler);
    forward(layer_call);
    call_leave(&layer_call->call);
}

/* Makes a call first, and records it only if it was not refused. A program spins on a call until the
 * provider has room, and those attempts must not each cost a digest and an event. This is safe with only
 * one thread: nothing can have changed the source, or read the entry, by the time the call returns. */
static void post_and_record(struct ofi_call *layer_call, const struct handler *handler) {
    struct timespec began;
    clock_gettime(CLOCK_MONOTONIC, &began);
    forward(layer_call);
    if (layer_call->returned == -EAGAIN)
        return;
    layer_call->call.event.began = began.tv_sec * 1000000000 + began.tv_nsec;
    ofi_enter(layer_call, handler);
    call_leave(&layer_call->call);
}

ssize_t post_make(struct post *post, const struct handler *handler) {
    struct ofi_call *layer_call = &post->layer_call;
    ofi_identify(layer_call->object);
    if (post->side == SIDE_SEND && layer_call->object->endpoint.modelled)
        post->peer = ofi_identify_peer(layer_call->object, post->address);
    post->is_retry = post->direction->was_full && !ofi_has_threads;
    if (post->is_retry)
        post_and_record(layer_call, handler);
    else
        record_and_post(layer_call, handler);
    post->direction->was_full = layer_call->returned == -EAGAIN;
    return layer_call->returned;
}
