/* Reads, writes and atomics. */
#include <string.h>

#include "../access_evidence.h"
#include "../io_vector.h"
#include "post.h"

enum { MOST_REMOTE_PARTS = 64 };

/* The arguments of any form of the call. */
struct access {
    struct post post;
    struct parts {
        const struct iovec *list; /* NULL if there is no such buffer */
        size_t count;
        struct iovec only;
    } buffers[SIDE_COMPARE + 1];
    const struct fi_remote_part *remote_parts; /* NULL if the target is one range, as long as the buffers */
    size_t remote_count;
    unsigned type, operator;
};

static struct access *access_of(const struct call *call) { return (struct access *)call; }

static bool is_atomic(const struct call *call) { return call->operation->variant == VARIANT_ATOMIC; }

static bool fetches(const struct call *call) {
    return call->operation->variant == VARIANT_GET || call_takes(call, ROLE_RECV_BUFFER);
}

static void decode_buffer(struct parts *parts, const struct call *call, enum role buffer, enum role count) {
    if (!call_takes(call, buffer))
        return;
    parts->only = (struct iovec){(void *)call_argument(call, buffer), call_argument(call, ROLE_COUNT)};
    parts->list = call_takes(call, ROLE_COUNT) ? &parts->only : parts->only.iov_base;
    parts->count =
        call_takes(call, ROLE_COUNT) ? 1 : call_argument(call, call_takes(call, count) ? count : ROLE_LENGTH);
}

static void decode_structure(struct access *access, const struct fi_access *given) {
    const struct call *call = &access->post.layer_call.call;
    access->buffers[call->operation->variant == VARIANT_GET ? SIDE_RECV : SIDE_SEND] =
        (struct parts){.list = given->parts ?: &access->buffers->only, .count = given->count};
    access->remote_parts = given->remote_parts;
    access->remote_count = given->remote_count;
    access->post.address = given->address;
    access->post.context = is_atomic(call) ? given->atomic.context : given->plain.context;
    access->post.data = is_atomic(call) ? given->atomic.data : given->plain.data;
    access->type = given->atomic.type;
    access->operator= given->atomic.operator;
}

static void decode(struct access *access) {
    struct post *post = &access->post;
    const struct call *call = &post->layer_call.call;
    post_decode(post, SIDE_SEND, fetches(call) ? COUNTED_READS : COUNTED_WRITES);
    decode_buffer(&access->buffers[SIDE_SEND], call, ROLE_SEND_BUFFER, ROLE_LENGTH);
    decode_buffer(&access->buffers[SIDE_RECV], call, ROLE_RECV_BUFFER, ROLE_RECV_COUNT);
    decode_buffer(&access->buffers[SIDE_COMPARE], call, ROLE_COMPARE, ROLE_SEND_COUNT);
    if (is_atomic(call) && call_takes(call, ROLE_KEY)) {
        const word *after_key = call->arguments + call->operation->position[ROLE_KEY];
        access->type = after_key[0];
        access->operator= after_key[1];
        post->context = after_key[2];
    }
    if (call_takes(call, ROLE_PARAMETERS))
        decode_structure(access, (const struct fi_access *)call_argument(call, ROLE_PARAMETERS));
    post->has_data &= call->operation->variant != VARIANT_GET;
    post->followed = post->layer_call.object->endpoint.modelled && !(post->flags & FI_TRIGGER);
}

/* The type of an atomic's elements, or bytes for any other access. It is NULL if the checker has no such
 * type. */
static struct layout *type_of(const struct access *access) {
    /* In the order of enum fi_datatype. */
    static const char *const names[] = {
        "int8_t",   "uint8_t", "int16_t", "uint16_t",       "int32_t",         "uint32_t",    "int64_t",
        "uint64_t", "float",   "double",  "float _Complex", "double _Complex", "long double", NULL,
        NULL,       NULL,      "float16", "bfloat16",       "float8_e4m3",     "float8_e5m2"};
    enum { COUNT = sizeof names / sizeof *names };
    static struct layout *known[COUNT], *byte;
    if (!is_atomic(&access->post.layer_call.call))
        return byte = byte ?: layout_named("byte");
    unsigned type = access->type;
    if (type >= COUNT || !names[type])
        return NULL;
    /* The list has long double twice, and layout_scalar wants the first. */
    for (int element = 0; !known[type]; element++)
        if (strcmp(elements[element].name, names[type]) == 0)
            known[type] = layout_scalar(element);
    return known[type];
}

/* The checker knows only the compare-and-swap of one integer, which it compares by its bits. Any other
 * swap becomes OPERATOR_USER, which is not checked. */
static enum operator operator_of(const struct access *access, const struct segment *operand) {
    /* In the order of enum fi_op. */
    static const enum operator operators[] = {
        OPERATOR_MIN,   OPERATOR_MAX,     OPERATOR_SUM,         OPERATOR_PROD, OPERATOR_LOR,
        OPERATOR_LAND,  OPERATOR_BOR,     OPERATOR_BAND,        OPERATOR_LXOR, OPERATOR_BXOR,
        OPERATOR_NO_OP, OPERATOR_REPLACE, OPERATOR_COMPARE_SWAP};
    enum { LAST_INTEGER = 7 };
    if (access->operator>= sizeof operators / sizeof * operators)
        return OPERATOR_USER;
    bool is_one_integer =
        operand->count == 1 && operand->type == type_of(access) && access->type <= LAST_INTEGER;
    bool swaps = operators[access->operator] == OPERATOR_COMPARE_SWAP;
    return swaps && !is_one_integer ? OPERATOR_USER : operators[access->operator];
}

/* The target's parts as one segment. Its type is NULL if they are too many, or lie in several regions. */
static struct segment remote_segment(const struct access *access, struct layout *type) {
    struct iovec parts[MOST_REMOTE_PARTS];
    const struct fi_remote_part *given = access->remote_parts;
    if (access->remote_count > MOST_REMOTE_PARTS)
        return (struct segment){0};
    for (size_t i = 0; i < access->remote_count; i++) {
        if (given[i].key != given[0].key)
            return (struct segment){0};
        parts[i] = (struct iovec){(void *)given[i].address, given[i].length};
    }
    return io_vector_of_items(parts, access->remote_count, type);
}

static void describe_target(struct call *call, struct layout *type) {
    const struct access *access = access_of(call);
    const struct buffer *buffers = call->transfer->buffers;
    int64_t size = MAX(buffers[SIDE_SEND].size, buffers[SIDE_RECV].size);
    bool is_listed = access->remote_parts && access->remote_count > 0;
    struct segment target = is_listed ? remote_segment(access, type)
                                      : (struct segment){call_argument(call, ROLE_DISPLACEMENT),
                                                         size / type->size, layout_hold(type)};
    /* A target that is longer than the buffers is filled only in part, and is recorded as of no known
     * type. */
    bool is_known = target.type && segment_size(&target) == size;
    int64_t *field = call->event.field;
    field[FIELD_DISPLACEMENT] = target.address;
    field[FIELD_TARGET_COUNT] = target.count;
    field[FIELD_TARGET_TYPE] = is_known ? target.type->id : 0;
    event_add(&call->event, ROLE_KEY, is_listed ? access->remote_parts->key : call_argument(call, ROLE_KEY));
    call->subject = target.type;
}

static void describe_buffers(struct call *call, struct layout *type) {
    const struct access *access = access_of(call);
    struct buffer *buffers = call->transfer->buffers;
    bool only_reads = is_atomic(call) && access->operator== FI_ATOMIC_READ;
    for (enum side side = only_reads ? SIDE_RECV : SIDE_SEND; side <= SIDE_COMPARE; side++) {
        const struct parts *parts = &access->buffers[side];
        if (!parts->list)
            continue;
        buffers[side].segment_count = 1;
        buffers[side].first = io_vector_of_items(parts->list, parts->count, type);
        buffers[side].read_once = side != SIDE_RECV && access->post.flags & FI_INJECT;
    }
    if (is_atomic(call))
        call->event.field[FIELD_OPERATOR] = operator_of(access, &buffers[SIDE_SEND].first);
    post_describe_buffers(call);
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        buffers[side].budget =
            buffers[side].size <= ACCESS_WORD ? BUDGET_WORDS : access_budget(buffers[side].size);
}

static void describe(struct call *call) {
    struct post *post = &access_of(call)->post;
    struct transfer *transfer = post_create_transfer(call);
    struct layout *type = type_of(access_of(call));
    transfer->one_sided = true;
    transfer->blocking = call->operation->form == FORM_BLOCKING;
    post->followed &= type != NULL;
    /* The CQ data is recorded as SIDE_COMPARE, which a compare atomic needs for its own value. */
    post->has_data &= post->followed && !call_takes(call, ROLE_COMPARE);
    if (post->has_data)
        event_add(&call->event, ROLE_SIGNAL, layout_named("uint64_t")->id);
    if (!post->followed) {
        recorder.hidden_writers |= !call->nested;
        return;
    }
    call->may_observe_any_window = ofi_is_own(post->peer);
    describe_buffers(call, type);
    describe_target(call, type);
}

static void enter(struct call *call) {
    const struct post *post = &access_of(call)->post;
    post_enter(call, (struct pending){.kind = is_atomic(call) ? FI_ATOMIC : FI_RMA});
    if (post->has_data)
        ofi_keep_data(call->event.seq, SIDE_COMPARE, post->data, post->layer_call.object);
}

static void leave(struct call *call) {
    post_leave(call);
    layout_release(call->subject);
}

static ssize_t post(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = describe, .enter = enter, .exit = leave};
    if (!recorder_wanted())
        return ofi_forward(layer_call->next, layer_call->call.arguments);
    struct access access = {.post.layer_call = *layer_call};
    decode(&access);
    return post_make(&access.post, &handler);
}

/* clang-format off */
#define EACH_RMA(X, table) X(read, table, 1) X(readv, table, 2) X(readmsg, table, 3) X(write, table, 4) \
    X(writev, table, 5) X(writemsg, table, 6) X(inject_write, table, 7) X(writedata, table, 8) \
    X(inject_writedata, table, 9)
#define EACH_ATOMIC(X, table) X(atomic, table, 1) X(atomicv, table, 2) X(atomicmsg, table, 3) \
    X(inject_atomic, table, 4) X(fetch_atomic, table, 5) X(fetch_atomicv, table, 6) X(fetch_atomicmsg, table, 7) \
    X(compare_atomic, table, 8) X(compare_atomicv, table, 9) X(compare_atomicmsg, table, 10)
#define DEFINE(name, table, entry) OFI_HOOK(name, fi_##name, table, entry, post)
#define LIST(name, table, entry) [entry] = hook_##name,
EACH_RMA(DEFINE, TABLE_RMA)
EACH_ATOMIC(DEFINE, TABLE_ATOMICS)
const struct hooks ofi_rma_hooks = {10, {EACH_RMA(LIST, )}};
const struct hooks ofi_atomic_hooks = {14, {EACH_ATOMIC(LIST, )}};
/* clang-format on */
