/* The path of every SHMEM call: find the real function, choose the handler, and record around the call. */
#include <stdlib.h>
#include <string.h>

#include "../loader/wrappers.h"
#include "vendors.h"

static enum encoding encoding_of(const struct call *call, enum role role) {
    return call->operation->params[call->operation->position[role] - 1].encoding;
}

int64_t shmem_number(const struct call *call, enum role role) {
    word argument = call_argument(call, role);
    return call_takes(call, role) && encoding_of(call, role) == ENCODING_WORD ? (int64_t)argument
                                                                              : (int)argument;
}

const void *shmem_value(const struct call *call, enum role role) {
    struct floating *floating = shmem_call_of(call)->floating;
    return floating ? (const void *)&floating->operand
                    : &call->arguments[call->operation->position[role] - 1];
}

const void *shmem_result(const struct call *call) {
    const struct shmem_call *layer_call = shmem_call_of(call);
    return layer_call->floating ? (const void *)&layer_call->floating->result : &layer_call->returned;
}

const struct handler *shmem_handler_of(enum kind kind) {
    static const struct handler name_only;
    static const struct handler *const handlers[KIND_LIMIT] = {
        [KIND_INIT] = &shmem_init_handler,
        [KIND_FINALIZE] = &shmem_finalize_handler,
        [KIND_CREATE_WINDOW] = &shmem_heap_handler,
        [KIND_FREE_WINDOW] = &shmem_heap_handler,
        [KIND_SHARE] = &shmem_share_handler,
        [KIND_OPEN] = &shmem_context_handler,
        [KIND_CREATE_COMM] = &shmem_team_handler,
        [KIND_FREE_COMM] = &shmem_team_handler,
        [KIND_ACCESS] = &shmem_access_handler,
        [KIND_SYNC] = &shmem_sync_handler,
        [KIND_LOCK] = &shmem_lock_handler,
        [KIND_WATCH] = &shmem_watch_handler,
        [KIND_COLLECTIVE] = &shmem_collective_handler,
    };
    return handlers[kind] ? handlers[kind] : &name_only;
}

/* A quiet, a fence or a destroy of SHMEM_CTX_INVALID does nothing. */
static bool does_nothing(const struct call *call) {
    bool syncs_context = call->operation->kind == KIND_SYNC && call_takes(call, ROLE_CONTEXT);
    return syncs_context && shmem.null_context_is_invalid && !call_argument(call, ROLE_CONTEXT);
}

static void prepare(struct call *call) {
    static const enum role listed[] = {ROLE_SIZE,       ROLE_ALIGNMENT, ROLE_OPTIONS,     ROLE_SET_START,
                                       ROLE_SET_STRIDE, ROLE_SET_SIZE,  ROLE_SEND_STRIDE, ROLE_RECV_STRIDE};
    enum kind kind = call->operation->kind;
    call->recording = (shmem_world.id || kind == KIND_INIT) && !does_nothing(call);
    if (!call->recording)
        return;
    call->enqueues = call_takes(call, ROLE_STREAM);
    call->handler = call->enqueues ? &shmem_stream_handler : shmem_handler_of(kind);
    shmem_call_of(call)->context = shmem_context(call);
    if (shmem_call_of(call)->context->id)
        event_add(&call->event, ROLE_CONTEXT, shmem_call_of(call)->context->id);
    for (size_t i = 0; i < sizeof listed / sizeof *listed; i++)
        if (call_takes(call, listed[i]))
            event_add(&call->event, listed[i], shmem_number(call, listed[i]));
    if (call_takes(call, ROLE_COUNT) && (kind == KIND_ABORT || kind == KIND_CREATE_WINDOW))
        event_add(&call->event, ROLE_COUNT, shmem_number(call, ROLE_COUNT));
}

static word forward(void *next, const word *arguments, struct floating *floating) {
    typedef word longest(word, word, word, word, word, word, word, word, word,
                         word); /* a broadcast of rocSHMEM's */
    const word *a = arguments;
    if (!floating)
        return ((longest *)next)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
    floating->forward(next, arguments, floating);
    return *(const word *)&floating->result; /* in case the function returns an integer */
}

word shmem_intercept(enum operation_id id, const word *given, struct floating *floating, void *frame) {
    return shmem_intercept_to(rocshmem_next(id) ?: call_next(id), id, given, floating, frame);
}

word shmem_intercept_to(void *next, enum operation_id id, const word *given, struct floating *floating,
                        void *frame) {
    const struct operation *operation = &operations[id];
    if (!next)
        wrapper_lacks_target(operation->name);
    word arguments[ABI_MAX_PARAMS] = {0};
    memcpy(arguments, given, operation->param_count * sizeof *given);
    if (!recorder_wanted() || !recorder_wants_layer(LAYER_SHMEM) || call_current(frame))
        return forward(next, arguments, floating);
    struct shmem_call layer_call = {.call = {.operation = operation,
                                             .arguments = arguments,
                                             .return_address = ((const word *)frame)[1],
                                             .frame = frame,
                                             .event.operation = id},
                                    .floating = floating};
    call_enter(&layer_call.call, prepare);
    layer_call.returned = forward(next, arguments, floating);
    layer_call.call.result = operation->returns == RETURNS_CODE ? (int)layer_call.returned : 0;
    call_leave(&layer_call.call);
    if (layer_call.words != (unsigned char *)layer_call.few_words)
        free(layer_call.words);
    return layer_call.returned;
}
