/* Records remote CQ data, and the arrivals that have no receive of their own (see struct arrival). */
#include "../io_vector.h"
#include "pending.h"

void ofi_describe_data(struct event *event, const struct object *object) {
    static struct layout *byte;
    byte = byte ?: layout_named("byte");
    event->field[FIELD_TARGET_COUNT] = object->domain.data_size > 0 ? sizeof(uint64_t) : 0;
    event->field[FIELD_TARGET_TYPE] = byte->id;
}

void ofi_keep_data(int64_t owner, enum side side, uint64_t data, const struct object *object) {
    data &= UINT64_MAX >> 8 * (sizeof data - object->domain.data_size);
    transfer_keep_value(owner, side, &data, sizeof data, BUDGET_WORDS);
}

static bool is_of_write(const struct arrival *arrival) {
    return arrival->operation == OPERATION_ofi_remote_data;
}

static void describe(struct call *call) {
    const struct arrival *arrival = call->subject;
    struct transfer *transfer = call->transfer = transfer_create();
    struct buffer *buffer = &transfer->buffers[SIDE_RECV];
    transfer->operation = call->operation;
    transfer->nested = call->nested;
    transfer->arrived = transfer->has_status = true;
    call->event.field[FIELD_SOURCE] = ANY;
    if (is_of_write(arrival))
        transfer_describe_value(&call->event, SIDE_RECV, layout_named("uint64_t"));
    if (!arrival->is_in_room)
        return;
    buffer->segment_count = 1;
    buffer->first = io_vector_segment(&arrival->place, 1);
    transfer_describe(transfer, &call->event);
    layout_release(buffer->first.type);
    ofi_describe_data(&call->event, arrival->object);
}

static void enter(struct call *call) {
    transfer_set_id(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
}

static void leave(struct call *call) {
    const struct arrival *arrival = call->subject;
    bool is_data = is_of_write(arrival);
    if (arrival->has_data)
        ofi_keep_data(call->event.seq, is_data ? SIDE_RECV : SIDE_COMPARE, arrival->data, arrival->object);
    int64_t length = is_data ? sizeof arrival->data : arrival->place.iov_len;
    transfer_complete(call->transfer, (struct journal_completion){.bytes = length});
    transfer_release(call->transfer);
    call->may_observe_any_window = true;
}

void ofi_record_arrival(struct arrival *arrival, const struct call *read) {
    static const struct handler handler = {.describe = describe, .enter = enter, .exit = leave};
    struct ofi_call layer_call;
    ofi_begin(&layer_call, arrival->operation, read->arguments, (void *)read->return_address, read->frame);
    layer_call.object = arrival->object;
    layer_call.call.subject = arrival;
    ofi_enter(&layer_call, &handler);
    call_leave(&layer_call.call);
    ofi_release(arrival->object);
}
