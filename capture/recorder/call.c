#include "call.h"

#include "cached_malloc.h"
#include "descriptor.h"
#include "fault_handler.h"
#include "job.h"
#include "manifest.h"
#include "memory.h"
#include "site.h"
#include "threads.h"
#include "timeline.h"
#include "transfer.h"
#include "window_snapshot.h"

void call_add_output(struct call *call, uintptr_t start, size_t length) {
    call->outputs[call->output_count].start = start;
    call->outputs[call->output_count++].end = start + length;
}

static void fail_after_jump(void *unused) {
    (void)unused;
    recorder_fail("the program jumped out of a call, for example by an exception from an error handler");
}

/* Whether later frames have overwritten a call. A live one names its operation twice, by pointer and by
 * number. */
static bool is_overwritten(const struct call *call) {
    return call->operation != &operations[call->event.operation];
}

/* Forgets an outer call that this thread is no longer in. If the thread has only switched stacks, the call
 * will still return. After a jump it never will, and what it knew of its buffers and requests is lost. They
 * would seem to be pending for ever, so recording stops. */
COLD static void forget_outer_call(const void *frame) {
    const struct call *outer = recorder_outer_call;
    bool has_jumped = frame < (const void *)outer || memory_is_below_frame((uintptr_t)outer, frame);
    recorder_outer_call = NULL;
    if (has_jumped)
        recorder_run(fail_after_jump, NULL);
}

struct call *call_current(const void *frame) {
    const struct call *outer = recorder_outer_call;
    if (outer && (frame > (const void *)outer || is_overwritten(outer)))
        forget_outer_call(frame);
    return recorder_outer_call;
}

void *call_next(enum operation_id operation) {
    static void *_Atomic found[OPERATION_LIMIT];
    void *next = found[operation];
    return next ? next : (found[operation] = abi_find(operations[operation].name));
}

struct site *call_site(const struct call *call) {
    while (call->parent)
        call = call->parent;
    return call->event.site ? call->event.site : site_find(call->return_address, call->frame);
}

static void write_entry_if_missing(struct call *call);

static void write_entry(struct call *call) {
    if (call->parent) {
        write_entry_if_missing(call->parent);
        call->event.field[FIELD_PARENT] = call->parent->event.seq;
    }
    call->event.field[FIELD_FLAGS] |= call->operation->flags | (call->nested ? FLAG_BENEATH : 0);
    call->event.site = call_site(call);
    event_enter(&call->event);
}

NOINLINE static void write_entry_if_missing(struct call *call) {
    if (!call->event.seq)
        write_entry(call);
}

/* A poll that may extend a run of failed polls defers its entry. This writes the entry after all, when the
 * poll turns out to have a snapshot to write. */
static void write_entry_of_poll(void) {
    evidence_before_write = NULL;
    write_entry_if_missing(recorder_outer_call);
}

/* Whether data can arrive, or the program learn that it has, during the call. */
static bool may_synchronise(const struct call *call) {
    switch (call->operation->kind) {
    case KIND_MESSAGE:
    case KIND_PROBE:
    case KIND_CLAIM:
    case KIND_WAIT:
    case KIND_START:
    case KIND_COLLECTIVE:
    case KIND_CREATE_COMM:
    case KIND_FREE_WINDOW:
    case KIND_SYNC:
        return true;
    case KIND_FINALIZE:
        return !recorder.at_exit;
    default:
        return call->may_observe_any_window || call->window != NO_WINDOW;
    }
}

/* Rereads pending transfers and, if the call may synchronise, recently completed transfers and windows. It
 * does so once for each tick of the logical clock. */
NOINLINE static void observe_surroundings(struct call *call) {
    if (recorder.level == LEVEL_NONE || call->nested || call->enqueues ||
        call->observed_at == recorder.logical_time)
        return;
    call->observed_at = recorder.logical_time;
    transfers_watch();
    /* A poll skips the rest, except at the exit of one that succeeded and at the start of a run of polls. */
    bool starts_polling = call->may_observe_any_window && call->event.seq && !recorder.at_exit;
    bool polling = call->operation->form == FORM_POLL && (!recorder.at_exit || call->failed_poll);
    if (!may_synchronise(call) || (polling && !starts_polling))
        return;
    transfers_watch_late();
    if (allocations_rma.count == 0)
        return;
    bool completes_at_origin =
        call->operation->variant == VARIANT_FLUSH || call->operation->variant == VARIANT_FLUSH_LOCAL;
    if (call->may_observe_any_window && window_snapshot_afford_all(polling || call->only_polls))
        window_snapshot_take(EVERY_WINDOW);
    else if (call->window != NO_WINDOW || !completes_at_origin)
        window_snapshot_take(call->window);
}

/* Whether another operation's data may land during the call. */
static bool may_progress_others(const struct call *call) {
    bool waits_or_polls = call->operation->form == FORM_BLOCKING || call->operation->form == FORM_POLL;
    if (!waits_or_polls || transfers_active.count <= call->watched_count)
        return false;
    bool has_only_its_own = transfers_active.count == 1 && call->transfer && call->transfer->blocking;
    return !has_only_its_own && !call->nested && !call->enqueues;
}

void call_observe_surroundings(struct call *call) {
    if (may_progress_others(call))
        transfers_watch_guard_bytes_and_arrival();
    if (evidence_has_spare_reads() || call->window != NO_WINDOW || call->may_observe_any_window ||
        transfers_have_late())
        observe_surroundings(call);
}

/* Advances recorder.logical_time. A nested call does not, since control stays in the library, and nor does a
 * call that only enqueues GPU work. */
static void tick(const struct call *call, bool at_exit) {
    if (timeline_has_unwritten() && !call->nested && call->operation->form != FORM_POLL)
        timeline_collect();
    recorder.logical_time += !(call->nested | call->enqueues);
    recorder.at_exit = at_exit;
}

static bool defers_entry(const struct call *call) {
    return call->operation->form == FORM_POLL && (call->nested || event_in_poll_run(call->return_address));
}

static void free_call_memory(struct call *call) {
    if (call->event.args != call->args_room)
        cached_free(call->event.args);
    cached_free(call->allocated_statuses);
    if (call->claimed != call->claim_room)
        cached_free(call->claimed);
}

struct entry {
    struct call *call;
    void (*prepare)(struct call *);
};

/* Whether the call blocks if the rank's peers are behind, which makes it a good moment to flush the
 * journal. */
static bool waits_for_peers(const struct call *call) {
    return call->operation->form == FORM_BLOCKING && !call->nested &&
           (call->operation->kind == KIND_WAIT || call_takes(call, ROLE_RECV_BUFFER));
}

FLATTEN static void enter(void *context) {
    struct call *call = ((struct entry *)context)->call;
    ((struct entry *)context)->prepare(call);
    if (!call->recording)
        return free_call_memory(call);
    const enum kind kind = call->operation->kind;
    /* Programs make these calls from signal handlers, whose signal mask our wrappers have not seen being
     * set. */
    if (kind == KIND_ABORT || kind == KIND_FINALIZE)
        fault_handler_withdraw();
    if (journal_should_flush_early() && waits_for_peers(call))
        journal_flush();
    threads_notice_idle();
    if (call->is_callback)
        recorder.at_exit = false;
    else
        tick(call, false);
    call->entered_at = recorder.logical_time;
    if (kind != KIND_MESSAGE)
        manifest_note_rounding();
    if (!call->event.descriptor && call->handler->describe)
        call->handler->describe(call);
    if (call->key)
        descriptor_store(call);
    if (call->handler->per_call)
        call->handler->per_call(call);
    if (defers_entry(call))
        evidence_before_write = write_entry_of_poll;
    else if (!call->event.seq)
        write_entry(call);
    if (call->handler->enter)
        call->handler->enter(call);
    if (!call->is_callback)
        call_observe_surroundings(call);
    evidence_before_write = NULL;
    if (kind == KIND_ABORT)
        journal_prepare_for_abort();
}

static bool is_failed_poll(const struct call *call) {
    if (call->operation->form != FORM_POLL)
        return false;
    if (call->handler->found_nothing)
        return call->handler->found_nothing(call);
    return call->result == 0 &&
           *(const int *)call_argument(call, call_takes(call, ROLE_FLAG) ? ROLE_FLAG : ROLE_OUT_COUNT) == 0;
}

FLATTEN static void leave(void *context) {
    struct call *call = context;
    tick(call, true);
    call->failed_poll = is_failed_poll(call);
    if (!call->event.seq && call->failed_poll && defers_entry(call))
        evidence_before_write = write_entry_of_poll;
    else if (!call->event.seq)
        write_entry_if_missing(call);
    if (call->event.seq)
        event_returned();
    if (call->handler->exit)
        call->handler->exit(call);
    call_observe_surroundings(call);
    transfers_retire();
    evidence_before_write = NULL;
    if (call->event.seq)
        event_exit(&call->event, call->result, call->failed_poll ? call->return_address : 0);
    else if (!call->nested)
        event_extend_poll_run();
    /* The program's callback runs next, so a change before the outer call returns must not be blamed on
     * the library. */
    if (call->is_callback && !call->nested)
        recorder.logical_time++;
    if (call->operation->kind == KIND_FINALIZE && call->operation->variant == VARIANT_PLAIN && !call->nested)
        job_leave(call->operation->layer);
    free_call_memory(call);
}

void call_enter(struct call *call, void (*prepare)(struct call *)) {
    call->outer = recorder_outer_call;
    recorder_outer_call = call;
    call->recording = true;
    call->event.args_room = call->event.args = call->args_room;
    call->event.arg_capacity = CALL_ARGS_ROOM;
    if (!recorder_run(enter, &(struct entry){call, prepare}))
        call->recording = false;
}

void call_leave(struct call *call) {
    recorder_outer_call = call;
    if (call->recording)
        recorder_run(leave, call);
    recorder_outer_call = call->outer;
}
