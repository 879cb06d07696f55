/* Tracks each operation to its completion. That is shown by its call's return, a callback, a test or a
 * later flush. */
#include <sched.h>

#include "../map.h"
#include "ucp.h"

static struct map requests;
/* How many calls that were given a callback have yet to register their requests. */
static atomic_int posts_under_way;

struct transfer *ucp_request(word pointer) {
    return map_get(&requests, pointer);
}

struct transfer *ucp_create_transfer(struct call *call) {
    struct ucp_call *layer_call = ucp_call_of(call);
    struct transfer *transfer = call->transfer = transfer_create();
    recorder.has_communicated = true;
    transfer->operation = call->operation;
    transfer->worker = layer_call->worker;
    transfer->endpoint = layer_call->endpoint ? layer_call->endpoint->id : 0;
    transfer->nested = call->nested;
    transfer->blocking = call->operation->form == FORM_BLOCKING;
    transfer->announced_length = -1;
    transfer->calls_back =
        call_argument(call, ROLE_CALLBACK) ||
        (layer_call->parameters.mask & UCP_HAS_CALLBACK && layer_call->parameters.callback);
    /* The library writes a request that the program allocated, wherever that lies. */
    transfer->writes_unseen = layer_call->parameters.mask & UCP_HAS_REQUEST;
    return transfer;
}

void ucp_post(struct call *call) {
    transfer_set_id(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
    if (call->transfer->calls_back)
        posts_under_way++;
}

/* Whether the transfer's completion can tell the program that its memory was written: by a peer, whose
 * message says so, or by its own access. */
static bool tells_of_writes(const struct transfer *transfer) {
    return transfer->has_status || transfer->worker->reached_self;
}

static bool is_tagged_receive(const struct transfer *transfer) {
    return transfer->has_status && transfer->operation->variant == VARIANT_PLAIN;
}

/* `info` is what a receive got, if that is known. */
static void complete(struct transfer *transfer, int status, const struct ucp_tag_info *info) {
    if (!transfer->active)
        return;
    enum outcome outcome = status == UCS_OK                      ? OUTCOME_DONE
                           : status == UCS_ERR_CANCELED          ? OUTCOME_CANCELLED
                           : status == UCS_ERR_MESSAGE_TRUNCATED ? OUTCOME_TRUNCATED
                           : status == UCS_INPROGRESS            ? OUTCOME_ABANDONED
                                                                 : OUTCOME_FAILED;
    struct journal_completion completion = {.outcome = outcome, .bytes = -1, .tag = transfer->source_tag};
    if (transfer->has_status && (outcome == OUTCOME_DONE || outcome == OUTCOME_TRUNCATED)) {
        completion.bytes = info ? (int64_t)info->length : transfer->announced_length;
        completion.tag = info && is_tagged_receive(transfer) ? (int64_t)info->tag : completion.tag;
    }
    if (transfer->operation->kind == KIND_SYNC)
        ucp_end_flush(transfer, outcome);
    transfer_complete(transfer, completion);
}

static void drop(struct transfer *transfer) {
    if (!transfer->one_sided) /* a flush still completes a one-sided access */
        complete(transfer, UCS_INPROGRESS, NULL);
    transfer_release(transfer);
}

bool ucp_is_pending(const struct call *call) {
    const struct ucp_call *layer_call = ucp_call_of(call);
    if (call->operation->returns != RETURNS_STATUS)
        return call->operation->returns == RETURNS_REQUEST && ucp_is_request(layer_call->returned);
    bool receives_with_own_request = layer_call->parameters.request && call->transfer->has_status;
    return (int8_t)layer_call->returned == UCS_INPROGRESS ||
           (receives_with_own_request && call->result == UCS_OK);
}

void ucp_posted(struct call *call) {
    struct ucp_call *layer_call = ucp_call_of(call);
    struct transfer *transfer = call->transfer;
    word request =
        call->operation->returns == RETURNS_STATUS ? layer_call->parameters.request : layer_call->returned;
    bool pending = ucp_is_pending(call), calls_back = transfer->calls_back;
    const size_t *length = (const size_t *)call_argument(call, ROLE_OUT_COUNT);
    if (!pending) {
        if (length && call->result == UCS_OK)
            transfer->announced_length = *length;
        complete(transfer, call->result, layer_call->has_found ? &layer_call->found : NULL);
    }
    if (pending && transfer->active && !transfer->nested)
        transfer_watch(transfer, WATCH_IF_CHEAP);
    if (transfer->active && transfer->one_sided)
        backlog_add(&transfer->worker->backlog, transfer);
    /* A request that the program allocated is never freed, so its address may be reused without notice. */
    struct transfer *earlier = pending && request ? map_remove(&requests, request) : NULL;
    if (earlier)
        drop(earlier);
    if (pending && request && transfer->active)
        map_put(&requests, transfer->handle = request, transfer);
    else
        transfer_release(transfer);
    if (calls_back)
        posts_under_way--;
}

/* Callbacks. */

static bool creates_request(const struct call *call) {
    return call && call->recording && call->operation->layer == LAYER_UCP &&
           call->operation->returns == RETURNS_REQUEST;
}

/* The request may be one that was never recorded, while the other posts are blocked on the worker's lock,
 * which this thread holds. So the wait has a limit, and waits that were in vain have a budget. */
void ucp_await_registration(word request) {
    enum { LONGEST_WAIT_NS = 100000000 };
    /* Half a second to start with, then half a percent of the time. */
    static struct budget waiting = {500000000, 500000000, 5000, 0};
    if (creates_request(recorder_outer_call))
        return;
    for (int64_t began = 0; posts_under_way > 0 && recorder_lock(); sched_yield()) {
        bool is_known = ucp_request(request);
        began = began ?: recorder_clock();
        int64_t waited = recorder_clock() - began;
        bool gives_up = !is_known && waited >= MIN(budget_balance(&waiting), LONGEST_WAIT_NS);
        waiting.balance -= gives_up ? waited : 0;
        recorder_unlock();
        if (is_known || gives_up)
            return;
    }
}

/* The arguments of any callback are the request, the status and, for a receive, its tag information or its
 * length. */
static void callback_exit(struct call *call) {
    struct transfer *transfer = call->transfer;
    const word *given = call->arguments;
    struct ucp_tag_info length = {.length = given[2]};
    complete(transfer, (int8_t)given[1],
             is_tagged_receive(transfer) ? (const struct ucp_tag_info *)given[2] : &length);
    if (ucp_request(given[0]) == transfer)
        transfer_release(map_remove(&requests, given[0]));
}

void ucp_prepare_callback(struct call *call) {
    static const struct handler known = {.exit = callback_exit}, unknown;
    const struct call *outer = call->outer;
    call->transfer = ucp_request(call->arguments[0]);
    /* A callback can run before the call that creates its request has returned. */
    if (creates_request(outer) && outer->transfer && outer->transfer->active &&
        (!call->transfer || ucp_call_of(outer)->parameters.request == call->arguments[0]))
        call->transfer = outer->transfer;
    call->nested = call->transfer ? call->transfer->nested : call->parent != NULL;
    call->recording = call->transfer || !call->nested;
    call->may_observe_any_window = call->transfer;
    call->only_polls = call->transfer && !tells_of_writes(call->transfer);
    call->handler = call->transfer ? &known : &unknown;
}

/* Tests, cancelling and freeing. */

static int request_status(word request, const struct transfer *transfer, struct ucp_tag_info *info) {
    if (is_tagged_receive(transfer))
        return (int8_t)UCP_CALL(tag_recv_request_test, request, (word)info);
    if (transfer->has_status && transfer->operation->variant == VARIANT_STREAM)
        return (int8_t)UCP_CALL(stream_recv_request_test, request, (word)&info->length);
    info->length = transfer->announced_length;
    return (int8_t)UCP_CALL(request_check_status, request);
}

static bool is_in_progress(const struct call *call) {
    word returned = ucp_call_of(call)->returned;
    return call->operation->returns == RETURNS_ANSWER ? !(int)returned : (int8_t)returned == UCS_INPROGRESS;
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer;
    transfer->references++;
    call->may_observe_any_window = call->operation->kind == KIND_WAIT;
    call->only_polls = !tells_of_writes(transfer);
    if (call->operation->form != FORM_POLL || !event_in_poll_run(call->return_address))
        event_add(&call->event, ROLE_REQUESTS, transfer->id);
    call_add_output(call, call_argument(call, ROLE_STATUS) ?: call_argument(call, ROLE_OUT_COUNT),
                    sizeof(struct ucp_tag_info));
    /* Another thread may be given the request as soon as it is freed, so it is forgotten now, unless its
     * callback is still to come. That is so after the legacy ucp_request_release, and if the request is
     * complete, when another thread is about to run it. */
    bool awaits_callback =
        transfer->calls_back && (call->operation->variant == VARIANT_BACKGROUND || !transfer->active);
    if (call->operation->kind == KIND_FREE_REQUEST && !awaits_callback)
        call->subject = map_remove(&requests, transfer->handle);
}

static void leave(struct call *call) {
    struct transfer *transfer = call->transfer;
    if (call->operation->kind == KIND_WAIT && !call->failed_poll &&
        ucp_request(transfer->handle) == transfer) {
        struct ucp_tag_info info;
        int status = request_status(transfer->handle, transfer, &info);
        complete(transfer, status, &info);
        if (!transfer->calls_back)
            transfer_release(map_remove(&requests, transfer->handle));
    } else if (call->subject) {
        drop(transfer);
    }
    transfer_release(transfer);
}

const struct handler ucp_request_handler = {
    .describe = describe, .exit = leave, .found_nothing = is_in_progress};

static void progress_describe(struct call *call) { call->may_observe_any_window = call->only_polls = true; }

static bool made_no_progress(const struct call *call) { return !(unsigned)ucp_call_of(call)->returned; }

const struct handler ucp_progress_handler = {.describe = progress_describe,
                                             .found_nothing = made_no_progress};
