/* Puts, gets, atomics and locks. */
#include <string.h>

#include "../access_evidence.h"
#include "../map.h"
#include "../window_snapshot.h"
#include "shmem.h"

enum { MOST_STRIDES = 1024 };

struct layout *shmem_type(const struct call *call, enum role stride_role) {
    static struct map strided;
    struct layout *element = layout_scalar(call->operation->element);
    int64_t stride = call_takes(call, stride_role) ? shmem_number(call, stride_role) : 1;
    if (stride == 1)
        return layout_hold(element);
    if (stride != (int32_t)stride)
        return NULL;
    uint64_t key = (uint64_t)stride << 8 | call->operation->element;
    struct layout *layout = layout_hold(map_get(&strided, key));
    if (layout)
        return layout;
    layout = layout_begin(1);
    layout->pieces[0] = (struct piece){.blocks = 1, .items = 1, .type = element};
    layout = layout_measure(layout);
    layout->extent = stride * element->size;
    layout_define(layout);
    if (strided.count < MOST_STRIDES)
        map_put(&strided, key, layout_hold(layout));
    return layout;
}

/* Whether the operand is passed by value, or is the implicit 1 of an increment, rather than lying in a
 * buffer. */
static bool sends_value(const struct call *call) {
    const struct operation *operation = call->operation;
    return operation->variant != VARIANT_GET &&
           operation->operator!= OPERATOR_NO_OP && !call_takes(call, ROLE_SEND_BUFFER);
}

static enum operator signal_operator(const struct call *call) {
    int how = shmem_number(call, ROLE_SIGNAL_OP);
    if (!shmem.knows_constants)
        return OPERATOR_USER;
    return how == shmem.signal_set   ? OPERATOR_REPLACE
           : how == shmem.signal_add ? OPERATOR_SUM
                                     : OPERATOR_USER;
}

static void describe_signal(struct call *call) {
    struct place place = shmem_place(call_argument(call, ROLE_SIGNAL));
    int64_t *where = event_add_list(&call->event, ROLE_SIGNAL, 3);
    where[0] = place.window;
    where[1] = place.offset;
    where[2] = layout_named("uint64_t")->id;
    event_add(&call->event, ROLE_SIGNAL_OP, signal_operator(call));
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct context *context = shmem_call_of(call)->context;
    int64_t *field = call->event.field,
            count = call_takes(call, ROLE_COUNT) ? shmem_number(call, ROLE_COUNT) : 1;
    bool gets = call_takes(call, ROLE_RECV_BUFFER);
    struct place place = shmem_place(call_argument(call, ROLE_DISPLACEMENT));
    struct layout *local = shmem_type(call, gets ? ROLE_RECV_STRIDE : ROLE_SEND_STRIDE);
    struct layout *remote = call->subject = shmem_type(call, gets ? ROLE_SEND_STRIDE : ROLE_RECV_STRIDE);
    field[FIELD_OBJECT] = place.window;
    field[FIELD_PEER] = context->first + context->step * shmem_number(call, ROLE_PEER);
    field[FIELD_DISPLACEMENT] = place.offset;
    field[FIELD_TARGET_COUNT] = count;
    field[FIELD_TARGET_TYPE] = remote ? remote->id : 0;
    field[FIELD_OPERATOR] = call_takes(call, ROLE_SIGNAL_OP) && !call_takes(call, ROLE_SIGNAL)
                                ? signal_operator(call)
                                : call->operation->operator;
    call->may_observe_any_window = field[FIELD_PEER] == shmem_world.rank;
    context->reached_self |= call->may_observe_any_window;

    transfer->one_sided = true;
    transfer->blocking = call->operation->form == FORM_BLOCKING;
    struct buffer *buffer = &transfer->buffers[gets ? SIDE_RECV : SIDE_SEND];
    if (gets || call_takes(call, ROLE_SEND_BUFFER)) {
        buffer->segment_count = 1;
        buffer->first =
            (struct segment){call_argument(call, gets ? ROLE_RECV_BUFFER : ROLE_SEND_BUFFER), count, local};
    }
    transfer_describe(transfer, &call->event);
    buffer->budget = buffer->size <= ACCESS_WORD ? BUDGET_WORDS : access_budget(buffer->size);
    buffer->target_offset =
        buffer->size > ACCESS_WORD && place.window && remote && remote->extent == remote->size ? place.offset
                                                                                               : -1;
    window_snapshot_expect(place.window, place.offset, place.offset + MAX(buffer->size, 1), call);
    if (sends_value(call))
        transfer_describe_value(&call->event, SIDE_SEND, local);
    if (call->operation->returns == RETURNS_VALUE)
        transfer_describe_value(&call->event, SIDE_RECV, local);
    if (call_takes(call, ROLE_SIGNAL))
        describe_signal(call);
    layout_release(local);
}

static void keep(const struct call *call, enum side side, const void *value) {
    const struct layout *element = layout_scalar(call->operation->element);
    unsigned char bytes[sizeof(long double)] = {0};
    memcpy(bytes, value, element->extended ? 10 : element->size); /* x87's last bytes are padding */
    transfer_keep_value(call->event.seq, side, bytes, element->size, BUDGET_WORDS);
}

static void enter(struct call *call) {
    static const uint64_t one = 1;
    transfer_set_id(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
    if (sends_value(call))
        keep(call, SIDE_SEND, call_takes(call, ROLE_VALUE) ? shmem_value(call, ROLE_VALUE) : &one);
    if (call_takes(call, ROLE_COMPARE))
        keep(call, SIDE_COMPARE, shmem_value(call, ROLE_COMPARE));
    if (call_takes(call, ROLE_SIGNAL))
        transfer_keep_value(call->event.seq, SIDE_COMPARE, &(word){call_argument(call, ROLE_SIGNAL_VALUE)},
                            ACCESS_WORD, BUDGET_WORDS);
}

static void leave(struct call *call) {
    struct transfer *transfer = call->transfer;
    if (call->operation->returns == RETURNS_VALUE)
        keep(call, SIDE_RECV, shmem_result(call));
    if (transfer->blocking) {
        transfer_complete(transfer, (struct journal_completion){.bytes = -1});
    } else {
        transfer_watch(transfer, WATCH_IF_CHEAP);
        backlog_add(&shmem_call_of(call)->context->backlog, transfer);
    }
    transfer_release(transfer);
    layout_release(call->subject);
}

const struct handler shmem_access_handler = {.describe = describe, .enter = enter, .exit = leave};

static void lock_describe(struct call *call) {
    struct place place = shmem_place(call_argument(call, ROLE_ADDRESS));
    call->event.field[FIELD_OBJECT] = place.window;
    call->event.field[FIELD_DISPLACEMENT] = place.offset;
    call->may_observe_any_window = true;
}

/* Releasing a lock implies a quiet. */
static void lock_enter(struct call *call) {
    if (call->operation->variant == VARIANT_UNLOCK)
        shmem_quiet_enter(call);
}

static void lock_exit(struct call *call) {
    if (call->operation->variant == VARIANT_UNLOCK)
        shmem_quiet_exit(call);
}

static bool lock_was_busy(const struct call *call) { return (int)shmem_call_of(call)->returned != 0; }

const struct handler shmem_lock_handler = {
    .describe = lock_describe, .enter = lock_enter, .exit = lock_exit, .found_nothing = lock_was_busy};
