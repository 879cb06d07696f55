/* Puts, gets and atomics, and the calls that flush and order them. */
#include "../access_evidence.h"
#include "ucp.h"

/* The tables are in the order of UCP's opcodes. The legacy ucp_atomic_post has opcodes of its own. */
static enum operator operator_of(const struct call *call) {
    static const enum operator current[] = {OPERATOR_SUM,  OPERATOR_REPLACE, OPERATOR_COMPARE_SWAP,
                                            OPERATOR_BAND, OPERATOR_BOR,     OPERATOR_BXOR};
    static const enum operator posted[] = {OPERATOR_SUM, OPERATOR_BAND, OPERATOR_BOR, OPERATOR_BXOR};
    unsigned code = call_argument(call, ROLE_OP);
    if (!call_takes(call, ROLE_OP))
        return call->operation->operator;
    if (call->event.operation == OPERATION_ucp_atomic_post)
        return code < 4 ? posted[code] : OPERATOR_USER;
    return code < 6 ? current[code] : OPERATOR_USER;
}

static struct layout *word_type(const struct call *call) {
    const struct ucp_request_parameters *parameters = &ucp_call_of(call)->parameters;
    if (call->operation->element)
        return layout_scalar(call->operation->element);
    word size = call_takes(call, ROLE_SIZE) ? call_argument(call, ROLE_SIZE)
                : parameters->mask & UCP_HAS_DATATYPE && call_argument(call, ROLE_COUNT) == 1
                    ? parameters->datatype >> UCP_DATATYPE_SHIFT
                    : 0;
    return size == 4 ? layout_named("uint32_t") : size == 8 ? layout_named("uint64_t") : NULL;
}

static word reply_buffer(const struct call *call) {
    const struct ucp_request_parameters *parameters = &ucp_call_of(call)->parameters;
    return parameters->mask & UCP_HAS_REPLY_BUFFER ? parameters->reply_buffer
                                                   : call_argument(call, ROLE_RECV_BUFFER);
}

static void describe_atomic(struct call *call) {
    struct layout *type = call->subject = word_type(call);
    struct buffer *result = &call->transfer->buffers[SIDE_RECV];
    int64_t *field = call->event.field;
    field[FIELD_OPERATOR] = operator_of(call);
    field[FIELD_TARGET_COUNT] = 1;
    field[FIELD_TARGET_TYPE] = type ? type->id : 0;
    result->segment_count = reply_buffer(call) != 0;
    result->first = (struct segment){reply_buffer(call), result->segment_count,
                                     result->segment_count ? layout_hold(type) : NULL};
    result->budget = BUDGET_WORDS;
    ucp_describe_buffers(call);
    if (type)
        transfer_describe_value(&call->event, SIDE_SEND, type);
}

static void describe(struct call *call) {
    struct transfer *transfer = ucp_create_transfer(call);
    int64_t *field = call->event.field;
    transfer->one_sided = true;
    call->may_observe_any_window = true;
    call->only_polls = !ucp_call_of(call)->endpoint->leads_to_self;
    transfer->worker->reached_self |= !call->only_polls;
    field[FIELD_DISPLACEMENT] = call_argument(call, ROLE_DISPLACEMENT);
    if (call->operation->variant == VARIANT_ATOMIC)
        return describe_atomic(call);
    struct buffer *buffer =
        &transfer->buffers[call->operation->variant == VARIANT_PUT ? SIDE_SEND : SIDE_RECV];
    ucp_set_buffer(buffer, call);
    ucp_describe_buffers(call);
    bool known = !buffer->unknown && !(ucp_call_of(call)->parameters.mask & UCP_HAS_REMOTE_LAYOUT);
    field[FIELD_TARGET_COUNT] = buffer->size;
    field[FIELD_TARGET_TYPE] = known ? layout_named("byte")->id : 0;
    buffer->budget = buffer->size <= ACCESS_WORD ? BUDGET_WORDS : access_budget(buffer->size);
}

/* Records an atomic's operands. They are read only as the call is made, since libraries pass the address
 * of a variable that then goes out of scope. Except in the oldest calls, a compare-and-swap has the value
 * to compare as its operand, and its new value in its reply buffer. */
static void keep_operands(const struct call *call, int64_t size) {
    word given = call_argument(call, ROLE_VALUE), in_reply = 0;
    if (call_takes(call, ROLE_SEND_BUFFER) &&
        !memory_copy(&given, call_argument(call, ROLE_SEND_BUFFER), size))
        return;
    bool swaps = call->event.field[FIELD_OPERATOR] == OPERATOR_COMPARE_SWAP,
         reversed = swaps && !call_takes(call, ROLE_COMPARE);
    if (reversed && !memory_copy(&in_reply, reply_buffer(call), size))
        return;
    transfer_keep_value(call->event.seq, SIDE_SEND, reversed ? &in_reply : &given, size, BUDGET_WORDS);
    if (swaps)
        transfer_keep_value(call->event.seq, SIDE_COMPARE,
                            reversed ? &given : &(word){call_argument(call, ROLE_COMPARE)}, size,
                            BUDGET_WORDS);
}

static void enter(struct call *call) {
    const struct layout *word_type = call->subject;
    ucp_post(call);
    if (word_type)
        keep_operands(call, word_type->size);
}

const struct handler ucp_access_handler = {.describe = describe, .enter = enter, .exit = ucp_posted};

static bool is_forced(const struct call *call) {
    const struct ucp_request_parameters *parameters = &ucp_call_of(call)->parameters;
    if (call->operation->variant != VARIANT_CLOSE)
        return false;
    if (call_takes(call, ROLE_OPTIONS))
        return parameters->flags == UCP_LEGACY_CLOSE_FORCE;
    return parameters->mask & UCP_HAS_FLAGS && parameters->flags & UCP_CLOSE_FORCE;
}

static void sync_describe(struct call *call) {
    if (call->operation->variant == VARIANT_ORDER)
        return;
    struct transfer *flush = ucp_create_transfer(call);
    /* A flush covers the accesses that were made before it, and uses this field to count them. */
    flush->returned_at = flush->worker->backlog.added;
    flush->cancelled = is_forced(call);
    call->event.field[FIELD_FLAGS] = flush->cancelled ? FLAG_FORCE : 0;
    call->may_observe_any_window = true;
    call->only_polls = !flush->worker->reached_self;
    if (call->operation->variant == VARIANT_CLOSE)
        ucp_forget_endpoint(call_argument(call, ROLE_ENDPOINT));
}

static void sync_enter(struct call *call) {
    if (!call->transfer)
        return;
    ucp_post(call);
    if (!call->nested)
        backlog_watch(&call->transfer->worker->backlog, call->transfer->endpoint);
}

static void sync_exit(struct call *call) {
    if (call->transfer)
        ucp_posted(call);
}

void ucp_end_flush(struct transfer *flush, enum outcome outcome) {
    bool flushed = outcome == OUTCOME_DONE && !flush->cancelled;
    if (flushed || flush->operation->variant == VARIANT_CLOSE)
        backlog_complete(&flush->worker->backlog, flush->returned_at, flush->endpoint,
                         flushed ? OUTCOME_DONE : OUTCOME_ABANDONED);
}

const struct handler ucp_sync_handler = {.describe = sync_describe, .enter = sync_enter, .exit = sync_exit};
