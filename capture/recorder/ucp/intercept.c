/* The path of every UCP call, and of the library's calls to the program. */
#include <dlfcn.h>
#include <string.h>

#include "../loader/wrappers.h"
#include "ucp.h"

static const struct handler *handler_of(const struct operation *operation) {
    static const struct handler *const handlers[KIND_LIMIT] = {
        [KIND_INIT] = &ucp_context_handler,
        [KIND_FINALIZE] = &ucp_context_handler,
        [KIND_OPEN] = &ucp_open_handler,
        [KIND_CLOSE] = &ucp_close_handler,
        [KIND_ATTACH] = &ucp_memory_handler,
        [KIND_DETACH] = &ucp_memory_handler,
        [KIND_SHARE] = &ucp_share_handler,
        [KIND_MESSAGE] = &ucp_message_handler,
        [KIND_PROBE] = &ucp_probe_handler,
        [KIND_ACCESS] = &ucp_access_handler,
        [KIND_SYNC] = &ucp_sync_handler,
        [KIND_PROGRESS] = &ucp_progress_handler,
        [KIND_WAIT] = &ucp_request_handler,
        [KIND_CANCEL] = &ucp_request_handler,
        [KIND_FREE_REQUEST] = &ucp_request_handler,
    };
    return handlers[operation->kind];
}

static void prepare(struct call *call) {
    call->handler = handler_of(call->operation);
    call->recording = ucp_find_subject(call);
}

/* Whether a return address is in the library, which calls its own functions, as from inside
 * ucp_worker_progress. dladdr is slow, so each thread caches addresses that are outside. */
static bool is_in_library(void *next, void *address) {
    static __thread __attribute__((tls_model("initial-exec"))) void *outside[16];
    static void *_Atomic library;
    void **known = &outside[(uintptr_t)address / 4 % 16];
    if (*known == address)
        return false;
    Dl_info place;
    if (!library && dladdr(abi_find("ucp_get_version") ?: next, &place))
        library = place.dli_fbase;
    if (dladdr(address, &place) && place.dli_fbase == library)
        return true;
    *known = address;
    return false;
}

/* Whether a nested call is worth recording. The higher layer takes its own window snapshots, and records
 * its own progress. */
static bool matters_when_nested(const struct operation *operation) {
    enum kind kind = operation->kind;
    return kind != KIND_PROGRESS && kind != KIND_INIT && kind != KIND_FINALIZE && kind != KIND_ATTACH &&
           kind != KIND_DETACH && kind != KIND_SHARE && operation->variant != VARIANT_KEY;
}

static bool is_wanted(const struct operation *operation, const struct call *outer) {
    if (!outer)
        return true;
    /* Inside another UCP call, only progress runs the program's code: its listeners and error handlers. */
    if (outer->operation->layer == LAYER_UCP)
        return outer->operation->kind == KIND_PROGRESS && operation->kind != KIND_PROGRESS;
    return matters_when_nested(operation) && outer->recording &&
           (outer->operation->layer == LAYER_SHMEM || recorder_layer_was_named(LAYER_UCP));
}

/* Copies the request's parameters, or builds them from a legacy call's arguments, and wraps the callback. */
static void read_parameters(struct ucp_call *layer_call) {
    struct call *call = &layer_call->call;
    struct ucp_request_parameters *own = &layer_call->parameters;
    const struct ucp_request_parameters *given = (const void *)call_argument(call, ROLE_PARAMETERS);
    if (call->operation->returns == RETURNS_REQUEST && given) {
        memcpy(own, given,
               given->mask & UCP_HAS_REMOTE_LAYOUT ? sizeof *own : offsetof(__typeof__(*own), remote_layout));
        if (own->mask & UCP_HAS_CALLBACK && own->callback) {
            own->callback = ucp_wrap_callback(own->callback);
            call->arguments[call->operation->position[ROLE_PARAMETERS] - 1] = (word)own;
        }
        return;
    }
    own->datatype = call_argument(call, ROLE_SEND_TYPE);
    own->flags = call_argument(call, ROLE_OPTIONS);
    own->request = call_argument(call, ROLE_REQUEST);
    own->mask = (call_takes(call, ROLE_SEND_TYPE) ? UCP_HAS_DATATYPE : 0) | UCP_HAS_FLAGS |
                (own->request ? UCP_HAS_REQUEST : 0);
    word callback = call_argument(call, ROLE_CALLBACK);
    if (callback && call->operation->returns == RETURNS_REQUEST)
        call->arguments[call->operation->position[ROLE_CALLBACK] - 1] = ucp_wrap_callback(callback);
}

static int status_of(const struct operation *operation, word returned) {
    int status = operation->returns == RETURNS_STATUS                                 ? (int8_t)returned
                 : operation->returns == RETURNS_REQUEST && !ucp_is_request(returned) ? (int)returned
                                                                                      : UCS_OK;
    /* A test returns its request's status, which is not a failure of the test. */
    return status == UCS_INPROGRESS || operation->kind == KIND_WAIT ? UCS_OK : status;
}

word ucp_intercept(enum operation_id id, word arguments[ABI_MAX_PARAMS], void *return_address, void *frame) {
    const struct operation *operation = &operations[id];
    void *next = call_next(id);
    if (!next)
        wrapper_lacks_target(operation->name);
    struct call *outer = call_current(frame);
    if (!recorder_wanted() || !recorder_wants_layer(LAYER_UCP) || !is_wanted(operation, outer) ||
        (outer && is_in_library(next, return_address)))
        return call_forward(next, arguments);

    bool nested = outer && outer->operation->layer != LAYER_UCP;
    struct ucp_call layer_call = {.call = {.operation = operation,
                                           .arguments = arguments,
                                           .return_address = (uintptr_t)return_address,
                                           .frame = frame,
                                           .event.operation = id,
                                           .parent = nested ? outer : NULL,
                                           .nested = nested}};
    if (operation->variant == VARIANT_HANDLER)
        ucp_wrap_handler(&layer_call);
    else
        read_parameters(&layer_call);
    /* This call returns data that has already arrived, so there is nothing to read at its entry. */
    layer_call.call.is_callback = id == OPERATION_ucp_stream_recv_data_nb;
    if (!layer_call.call.is_callback) {
        call_enter(&layer_call.call, prepare);
        if (layer_call.call.recording && operation->kind == KIND_MESSAGE)
            ucp_peek_at_message(&layer_call);
    }
    recorder_outer_call = &layer_call.call;
    layer_call.returned = call_forward(next, arguments);
    layer_call.call.result = status_of(operation, layer_call.returned);
    if (id == OPERATION_ucp_worker_create && layer_call.call.result == UCS_OK)
        layer_call.identity =
            ucp_worker_identity(*(const word *)call_argument(&layer_call.call, ROLE_HANDLE));
    if (layer_call.call.is_callback) {
        recorder_outer_call = outer;
        if (!ucp_is_request(layer_call.returned))
            return layer_call.returned;
        call_enter(&layer_call.call, prepare);
    }
    call_leave(&layer_call.call);
    return layer_call.returned;
}

word ucp_call_program(struct ucp_call *event, void (*describe)(struct call *), word function,
                      const word *arguments) {
    struct call *outer = recorder_outer_call, *higher = outer;
    while (higher && higher->operation->layer == LAYER_UCP)
        higher = higher->outer;
    event->call.operation = &operations[event->call.event.operation];
    event->call.is_callback = true;
    event->call.parent = higher;
    event->call.return_address = outer ? outer->return_address : function + 1;
    event->call.frame = outer ? outer->frame : __builtin_frame_address(0);
    if (recorder_wanted()) {
        call_enter(&event->call, describe);
        call_leave(&event->call);
    }
    recorder_outer_call = higher;
    word returned = call_forward((void *)function, arguments);
    recorder_outer_call = outer;
    return returned;
}
