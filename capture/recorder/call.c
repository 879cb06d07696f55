#include "call.h"

#include <stdlib.h>

#include "look.h"
#include "site.h"
#include "transfer.h"

void call_add_output(struct call *call, uintptr_t start, size_t length) {
    call->outputs[call->output_count].start = start;
    call->outputs[call->output_count++].end = start + length;
}

/* A poll that continues a run writes its entry only if it turns out to have something to say. */
static void write_entry(void) {
    struct call *call = recorder_outer_call;
    evidence_before_write = NULL;
    if (call->event.seq)
        return;
    call->event.site = site_find(call->return_address, call->frame);
    event_enter(&call->event);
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
        return false;
    }
}

static void observe_surroundings(const struct call *call) {
    if (recorder.level == LEVEL_NONE)
        return;
    transfers_watch();
    bool polling = call->operation->form == FORM_POLL && (!recorder.at_exit || call->failed_poll);
    if (!may_synchronise(call) || polling)
        return;
    transfers_watch_late();
    bool completes_at_origin =
        call->operation->variant == VARIANT_FLUSH || call->operation->variant == VARIANT_FLUSH_LOCAL;
    if (call->window != LOOK_NO_WINDOW || !completes_at_origin)
        look_at(call->window);
}

struct entry {
    struct call *call;
    void (*prepare)(struct call *);
};

static void enter(void *context) {
    struct call *call = ((struct entry *)context)->call;
    ((struct entry *)context)->prepare(call);
    call->entered_at = ++recorder.boundary;
    recorder.at_exit = false;
    if (call->handler->describe)
        call->handler->describe(call);
    evidence_before_write = write_entry;
    if (call->operation->form != FORM_POLL || !event_in_poll_run(call->return_address))
        write_entry();
    if (call->handler->enter)
        call->handler->enter(call);
    observe_surroundings(call);
    evidence_before_write = NULL;
    if (call->operation->kind == KIND_ABORT) {
        journal_commit();
        journal_flush();
    }
}

static bool is_failed_poll(const struct call *call) {
    if (call->operation->form != FORM_POLL || call->result != 0)
        return false;
    return *(const int *)call_argument(call, call_takes(call, ROLE_FLAG) ? ROLE_FLAG : ROLE_OUT_COUNT) == 0;
}

static void leave(void *context) {
    struct call *call = context;
    recorder.boundary++;
    recorder.at_exit = true;
    call->failed_poll = is_failed_poll(call);
    evidence_before_write = write_entry;
    if (!call->failed_poll || !event_in_poll_run(call->return_address))
        write_entry();
    if (call->event.seq)
        event_returned();
    if (call->handler->exit)
        call->handler->exit(call);
    observe_surroundings(call);
    transfers_retire();
    evidence_before_write = NULL;
    if (call->event.seq)
        event_exit(&call->event, call->result, call->failed_poll ? call->return_address : 0);
    else
        event_extend_poll_run();
    if (call->operation->kind == KIND_FINALIZE && call->operation->variant == VARIANT_PLAIN)
        recorder_finish("finalized");
}

int call_record(struct call *call, void (*prepare)(struct call *), abi_function next) {
    call->outer = recorder_outer_call;
    recorder_outer_call = call;
    bool recording = recorder_run(enter, &(struct entry){call, prepare});
    call->result = abi_invoke(next, call->arguments);
    recorder_outer_call = call;
    if (recording)
        recorder_run(leave, call);
    recorder_outer_call = call->outer;
    free(call->event.args);
    free(call->allocated_statuses);
    if (call->claimed != call->few_claimed)
        free(call->claimed);
    return call->result;
}
