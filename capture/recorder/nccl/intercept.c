/* The path of every NCCL call. Inside a group, a call's work is held until ncclGroupEnd launches it. */
#include "../device/graph_log.h"
#include "../python_site.h"
#include "../timeline.h"
#include "nccl.h"

/* The thread's open group. The library too keeps one for each thread. */
static __thread __attribute__((tls_model("initial-exec"))) struct group {
    int depth;
    int64_t number; /* 0 until it has a work */
    struct nccl_work *first, *last;
} group;

static bool has_succeeded(const struct call *call) { return call->result == 0; }

/* With one rank, a collective is launched at once, even inside a group. */
static bool waits_for_group(const struct call *call) {
    const struct nccl_comm *comm = nccl_call_of(call)->comm;
    return group.depth > 0 && comm && (comm->size > 1 || call->operation->kind == KIND_MESSAGE);
}

static void describe_work(struct call *call) {
    static int64_t groups;
    struct nccl_call *layer_call = nccl_call_of(call);
    graph_log_collect();
    layer_call->comm = nccl_ready_comm(call_argument(call, ROLE_COMM));
    if (waits_for_group(call))
        event_add(&call->event, ROLE_GROUP, group.number = group.number ?: ++groups);
    layer_call->work = nccl_work_of(call);
}

static void enter_work(struct call *call) {
    struct nccl_call *layer_call = nccl_call_of(call);
    if (!layer_call->work)
        return;
    layer_call->work->event.site = call->event.site;
    layer_call->work->event.field[FIELD_PARENT] = call->event.seq;
    if (waits_for_group(call))
        return;
    layer_call->batches = nccl_batches_of(layer_call->work);
    layer_call->work = NULL;
}

static void leave_work(struct call *call) {
    struct nccl_call *layer_call = nccl_call_of(call);
    nccl_batches_launched(layer_call->batches, layer_call->result);
    if (!layer_call->work || !has_succeeded(call))
        return nccl_works_free(layer_call->work, false);
    *(group.first ? &group.last->next : &group.first) = layer_call->work;
    group.last = layer_call->work;
}

static void describe_end(struct call *call) {
    if (group.number)
        event_add(&call->event, ROLE_GROUP, group.number);
    if (call->event.operation == OPERATION_ncclGroupSimulateEnd)
        nccl_works_free(group.first, false);
    else
        nccl_call_of(call)->batches = nccl_batches_of(group.first);
    group = (struct group){0};
}

static void leave_end(struct call *call) {
    nccl_batches_launched(nccl_call_of(call)->batches, nccl_call_of(call)->result);
    nccl_find_children(nccl_call_of(call)->result == 0);
}

static void describe_error(struct call *call) { nccl_name_comm(&call->event, nccl_call_of(call)->comm); }

static const struct handler *handler_of(enum kind kind) {
    static const struct handler work = {.describe = describe_work, .enter = enter_work, .exit = leave_work},
                                end = {.describe = describe_end, .exit = leave_end},
                                error = {.describe = describe_error};
    static const struct handler *const handlers[KIND_LIMIT] = {[KIND_CREATE_COMM] = &nccl_create_handler,
                                                               [KIND_FREE_COMM] = &nccl_free_handler,
                                                               [KIND_OPEN] = &nccl_factor_handler,
                                                               [KIND_PROGRESS] = &end,
                                                               [KIND_WAIT] = &error};
    return handlers[kind] ?: &work;
}

static void prepare(struct call *call) {
    struct nccl_comm *comm = nccl_call_of(call)->comm = nccl_known_comm(call_argument(call, ROLE_COMM));
    call->handler = handler_of(call->operation->kind);
    call->enqueues = call_takes(call, ROLE_STREAM) || call->operation->kind == KIND_PROGRESS;
    call->event.site = python_site();
    nccl_call_of(call)->in_group = group.depth > 0;
    if (comm)
        nccl_abandon_in_progress(comm);
}

/* The result of ncclCommGetAsyncError. */
struct answer {
    word handle;
    int state;
    struct nccl_comm *comm;
    bool is_new_error;
};

static void note_answer(void *context) {
    struct answer *answer = context;
    timeline_collect();
    graph_log_collect();
    nccl_find_children(false);
    answer->comm = answer->state == 0 ? nccl_ready_comm(answer->handle) : nccl_known_comm(answer->handle);
    if (!answer->comm || answer->state == 0)
        return;
    answer->is_new_error = !answer->comm->has_failed;
    answer->comm->has_failed = true;
}

/* Handles ncclCommGetAsyncError. Programs poll it all the time, so only a communicator's first error gets
 * an event. */
static int ask_for_state(struct nccl_call *layer_call, int (*forward)(void *, const word *)) {
    struct call *call = &layer_call->call;
    uint64_t latest = nccl_latest_in_progress();
    int result = forward(layer_call->function, call->arguments);
    struct answer answer = {.handle = call_argument(call, ROLE_COMM)};
    answer.state = result == 0 ? *(const int *)call_argument(call, ROLE_STATUS) : NCCL_IN_PROGRESS;
    if (answer.state == NCCL_IN_PROGRESS || !recorder.has_communicated)
        return result;
    recorder_outer_call = call; /* so that the library's calls to itself are not recorded */
    bool is_recording = recorder_run(note_answer, &answer);
    recorder_outer_call = NULL;
    if (is_recording && answer.comm && answer.state == 0)
        nccl_finish_in_progress(answer.comm, latest);
    if (is_recording && answer.is_new_error) {
        call_enter(call, prepare);
        call->result = answer.state;
        call_leave(call);
    }
    return result;
}

/* Updates the group's depth. Returns whether the call only opens a group or closes an inner one, and so
 * gets no event. */
static bool only_nests(enum operation_id id) {
    bool ends = id == OPERATION_ncclGroupEnd || id == OPERATION_ncclGroupSimulateEnd;
    group.depth = MAX(group.depth + (id == OPERATION_ncclGroupStart) - ends, 0);
    return id == OPERATION_ncclGroupStart || (ends && group.depth > 0);
}

int nccl_intercept(enum operation_id id, void *function, word *arguments, void *frame,
                   int (*forward)(void *, const word *)) {
    if (!recorder_wanted() || !recorder_wants_layer(LAYER_NCCL) || call_current(frame) || only_nests(id))
        return forward(function, arguments);
    struct nccl_call layer_call = {.call = {.operation = &operations[id],
                                            .arguments = arguments,
                                            .return_address = ((const word *)frame)[1],
                                            .frame = frame,
                                            .event.operation = id},
                                   .function = function};
    if (id == OPERATION_ncclCommGetAsyncError)
        return ask_for_state(&layer_call, forward);
    call_enter(&layer_call.call, prepare);
    struct nccl_batch *batches = layer_call.call.recording ? layer_call.batches : NULL;
    nccl_batches_enqueue(batches, false);
    layer_call.result = forward(function, arguments);
    if (layer_call.result == 0)
        nccl_batches_enqueue(batches, true);
    layer_call.call.result = layer_call.result == NCCL_IN_PROGRESS ? 0 : layer_call.result;
    call_leave(&layer_call.call);
    return layer_call.result;
}
