/* Records each active message as it reaches the program's handler. The library is given a handler of ours,
 * which records the message and then calls the program's. */
#include <stdlib.h>

#include "ucp.h"

/* The program's handler. It is never freed, since another thread may be running it when it is replaced. */
struct program_handler {
    word worker, callback, argument;
    unsigned id;
};

struct arrival {
    struct ucp_call event;
    const struct program_handler *program_handler;
    word header, header_length, data, length, reply_endpoint;
    bool is_rendezvous; /* `data` is a descriptor, not the payload */
};

static void describe(struct call *call) {
    const struct arrival *arrival = (const struct arrival *)call;
    struct transfer *transfer = ucp_create_transfer(call);
    struct layout *byte = layout_named("byte");
    int64_t *field = call->event.field;
    transfer->arrived = transfer->has_status = call->may_observe_any_window = true;
    transfer->announced_length = arrival->length;
    if (!arrival->is_rendezvous) {
        transfer->buffers[SIDE_RECV].segment_count = 1;
        transfer->buffers[SIDE_RECV].first =
            (struct segment){arrival->data, arrival->length, layout_hold(byte)};
    }
    field[FIELD_OBJECT] = transfer->worker->id;
    field[FIELD_SOURCE] = ANY;
    field[FIELD_SOURCE_TAG] = transfer->source_tag = arrival->program_handler->id;
    field[FIELD_TARGET_COUNT] = arrival->header_length;
    field[FIELD_TARGET_TYPE] = byte->id;
    if (arrival->reply_endpoint)
        event_add(&call->event, ROLE_ENDPOINT, ucp_endpoint(arrival->reply_endpoint, transfer->worker)->id);
    ucp_describe_buffers(call);
}

static void enter(struct call *call) {
    const struct arrival *arrival = (const struct arrival *)call;
    ucp_post(call);
    transfer_keep_value(call->event.seq, SIDE_COMPARE, (const void *)arrival->header, arrival->header_length,
                        BUDGET_PAYLOADS);
    /* The program may call ucp_am_recv_data_nbx even for data that is already here. A claim that is never
     * used is soon replaced, since the library reuses these addresses. */
    if (arrival->length > 0)
        ucp_claim(arrival->data,
                  (struct claim){call->event.seq, {arrival->program_handler->id, arrival->length}});
}

static void prepare(struct call *call) {
    static const struct handler handler = {.describe = describe, .enter = enter, .exit = ucp_posted};
    struct worker *worker = ucp_call_of(call)->worker =
        ucp_worker(((struct arrival *)call)->program_handler->worker);
    call->handler = &handler;
    call->recording = worker;
    call->nested = worker && worker->nested;
}

static word call_handler(struct arrival *arrival, word *arguments) {
    arrival->event.call.event.operation = OPERATION_ucp_active_message;
    arguments[0] = arrival->program_handler->argument;
    return ucp_call_program(&arrival->event, prepare, arrival->program_handler->callback, arguments);
}

static word receive(const struct program_handler *program_handler, word header, word header_length, word data,
                    word length, const struct ucp_arrival *about) {
    struct arrival arrival = {.program_handler = program_handler,
                              .header = header,
                              .header_length = header_length,
                              .data = data,
                              .length = length,
                              .reply_endpoint =
                                  about->attributes & UCP_ARRIVAL_HAS_REPLY ? about->reply_endpoint : 0,
                              .is_rendezvous = about->attributes & UCP_ARRIVAL_IS_RENDEZVOUS};
    return call_handler(&arrival,
                        (word[ABI_MAX_PARAMS]){0, header, header_length, data, length, (word)about});
}

static word receive_legacy(const struct program_handler *program_handler, word data, word length,
                           word reply_endpoint, word flags) {
    struct arrival arrival = {
        .program_handler = program_handler, .data = data, .length = length, .reply_endpoint = reply_endpoint};
    return call_handler(&arrival, (word[ABI_MAX_PARAMS]){0, data, length, reply_endpoint, flags});
}

void ucp_wrap_handler(struct ucp_call *layer_call) {
    struct call *call = &layer_call->call;
    struct ucp_handler_parameters *own = &layer_call->handler;
    const unsigned char *position = call->operation->position;
    bool legacy = call_takes(call, ROLE_CALLBACK);
    if (legacy)
        *own = (struct ucp_handler_parameters){.mask = UCP_HANDLER_HAS_CALLBACK | UCP_HANDLER_HAS_ARGUMENT,
                                               .id = (uint16_t)call_argument(call, ROLE_TAG),
                                               .callback = call_argument(call, ROLE_CALLBACK),
                                               .argument = call_argument(call, ROLE_VALUE)};
    else
        *own = *(const struct ucp_handler_parameters *)call_argument(call, ROLE_PARAMETERS);
    struct program_handler *program_handler =
        own->mask & UCP_HANDLER_HAS_CALLBACK && own->callback ? malloc(sizeof *program_handler) : NULL;
    if (!program_handler)
        return;
    *program_handler =
        (struct program_handler){call_argument(call, ROLE_WORKER), own->callback,
                                 own->mask & UCP_HANDLER_HAS_ARGUMENT ? own->argument : 0, own->id};
    own->mask |= UCP_HANDLER_HAS_ARGUMENT;
    own->callback = (word)receive;
    own->argument = (word)program_handler;
    if (legacy) {
        call->arguments[position[ROLE_CALLBACK] - 1] = (word)receive_legacy;
        call->arguments[position[ROLE_VALUE] - 1] = (word)program_handler;
    } else {
        call->arguments[position[ROLE_PARAMETERS] - 1] = (word)own;
    }
}
