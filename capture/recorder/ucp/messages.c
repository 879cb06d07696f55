/* Tagged messages, streams, and the sending and fetching of active messages. */
#include <stdlib.h>

#include "../map.h"
#include "ucp.h"

static struct map claims;

void ucp_claim(word handle, struct claim claim) {
    struct claim *kept = map_get(&claims, handle) ?: recorder_allocate(1, sizeof *kept);
    *kept = claim;
    map_put(&claims, handle, kept);
}

/* Before UCX 1.16, a receive that completes at once does not say what it got. So the recorder first probes
 * for the message, without removing it. */
void ucp_peek_at_message(struct ucp_call *layer_call) {
    const struct call *call = &layer_call->call;
    if (call->event.operation == OPERATION_ucp_tag_recv_nbx &&
        !(layer_call->parameters.mask & UCP_NO_IMMEDIATE_COMPLETION))
        layer_call->has_found =
            UCP_CALL(tag_probe_nb, call_argument(call, ROLE_WORKER), call_argument(call, ROLE_SOURCE_TAG),
                     call_argument(call, ROLE_MASK), 0, (word)&layer_call->found);
}

static void describe_receive(struct call *call) {
    struct transfer *transfer = call->transfer;
    struct buffer *destination = &transfer->buffers[SIDE_RECV];
    int64_t *field = call->event.field;
    transfer->has_status = destination->may_be_short = true;
    if (call->is_callback) {
        transfer->arrived = true;
        destination->segment_count = 1;
        destination->first = (struct segment){ucp_call_of(call)->returned,
                                              *(const size_t *)call_argument(call, ROLE_OUT_COUNT),
                                              layout_hold(layout_named("byte"))};
    } else {
        ucp_set_buffer(destination, call);
    }
    field[FIELD_SOURCE] = ANY;
    field[FIELD_SOURCE_TAG] = call_argument(call, ROLE_SOURCE_TAG);
    if (call_takes(call, ROLE_MASK))
        event_add(&call->event, ROLE_MASK, call_argument(call, ROLE_MASK));
    struct claim *claim =
        call_takes(call, ROLE_MESSAGE) ? map_remove(&claims, call_argument(call, ROLE_MESSAGE)) : NULL;
    if (claim) {
        field[FIELD_HANDLE] = claim->seq;
        field[FIELD_SOURCE_TAG] = claim->info.tag;
        transfer->announced_length = claim->info.length;
        free(claim);
    }
    transfer->source_tag = field[FIELD_SOURCE_TAG];
    /* The library may write a length or a tag wherever the program has said. */
    if (!call->nested)
        call_add_output(call,
                        call_argument(call, ROLE_OUT_COUNT) ?: ucp_call_of(call)->parameters.receive_info,
                        sizeof(struct ucp_tag_info));
}

static void describe(struct call *call) {
    struct transfer *transfer = ucp_create_transfer(call);
    const struct ucp_request_parameters *parameters = &ucp_call_of(call)->parameters;
    int64_t *field = call->event.field;
    if (call_takes(call, ROLE_SEND_BUFFER))
        ucp_set_buffer(&transfer->buffers[SIDE_SEND], call);
    else
        describe_receive(call);
    /* A send may tell a peer to go ahead, so its snapshot shows what that peer's accesses will find. */
    call->may_observe_any_window = !transfer->has_status;
    if (parameters->mask & UCP_HAS_FLAGS && parameters->flags)
        event_add(&call->event, ROLE_OPTIONS, parameters->flags);
    word tag = call_argument(call, ROLE_TAG);
    field[FIELD_TAG] = call->operation->variant == VARIANT_ACTIVE ? (uint16_t)tag : tag;
    field[FIELD_TARGET_COUNT] = call_argument(call, ROLE_SIZE);
    field[FIELD_TARGET_TYPE] = field[FIELD_TARGET_COUNT] ? layout_named("byte")->id : 0;
    ucp_describe_buffers(call);
}

static void enter(struct call *call) {
    ucp_post(call);
    word header = call_argument(call, ROLE_HEADER), length = call_argument(call, ROLE_SIZE);
    if (length > 0 && memory_readable(header, length, TRUST_IN_USE))
        transfer_keep_value(call->event.seq, SIDE_COMPARE, (const void *)header, length, BUDGET_PAYLOADS);
}

static void leave(struct call *call) {
    call->may_observe_any_window = call->transfer->has_status && (call->is_callback || !ucp_is_pending(call));
    ucp_posted(call);
}

const struct handler ucp_message_handler = {.describe = describe, .enter = enter, .exit = leave};

static void probe_describe(struct call *call) {
    call->event.field[FIELD_SOURCE] = ANY;
    call->event.field[FIELD_SOURCE_TAG] = call_argument(call, ROLE_SOURCE_TAG);
    event_add(&call->event, ROLE_MASK, call_argument(call, ROLE_MASK));
    event_add(&call->event, ROLE_OPTIONS, (int)call_argument(call, ROLE_OPTIONS) != 0);
    call_add_output(call, call_argument(call, ROLE_STATUS), sizeof(struct ucp_tag_info));
}

static bool probe_found_nothing(const struct call *call) { return !ucp_call_of(call)->returned; }

static void probe_exit(struct call *call) {
    if (call->failed_poll)
        return;
    const struct ucp_tag_info *info = (const void *)call_argument(call, ROLE_STATUS);
    struct journal_completion found = {
        .request = call->event.seq, .outcome = OUTCOME_MATCHED, .tag = info->tag, .bytes = info->length};
    journal_write(RECORD_COMPLETION, &found, sizeof found);
    if ((int)call_argument(call, ROLE_OPTIONS))
        ucp_claim(ucp_call_of(call)->returned, (struct claim){call->event.seq, *info});
}

const struct handler ucp_probe_handler = {
    .describe = probe_describe, .exit = probe_exit, .found_nothing = probe_found_nothing};
