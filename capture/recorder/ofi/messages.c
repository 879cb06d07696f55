/* Sends and receives, with tags and without. */
#include "../io_vector.h"
#include "post.h"

/* The arguments of any form of the call. */
struct message {
    struct post post;
    const struct iovec *parts;
    size_t count;
    struct iovec only_part;
    uint64_t tag, mask;
    bool tagged;
};

static struct message *message_of(const struct call *call) { return (struct message *)call; }

static void decode_structure(struct message *message, const struct fi_message *given) {
    message->parts = given->parts;
    message->count = given->count;
    message->post.address = given->address;
    message->post.context = message->tagged ? given->tagged.context : given->untagged.context;
    message->post.data = message->tagged ? given->tagged.data : given->untagged.data;
    message->tag = message->tagged ? given->tagged.tag : 0;
    message->mask = message->tagged ? ~given->tagged.ignore : UINT64_MAX;
    /* A claimed message was matched by the peek, and is now named by its context, whatever the tag. */
    if (message->tagged && (message->post.flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM)
        message->mask = 0;
}

static void decode_arguments(struct message *message, const struct call *call) {
    bool is_vector = call_takes(call, ROLE_LENGTH);
    message->only_part = (struct iovec){(void *)call->arguments[1], call_argument(call, ROLE_COUNT)};
    message->parts = is_vector ? (const struct iovec *)call->arguments[1] : &message->only_part;
    message->count = is_vector ? call_argument(call, ROLE_LENGTH) : 1;
    message->tag = call_argument(call, message->post.side == SIDE_SEND ? ROLE_TAG : ROLE_SOURCE_TAG);
    message->mask = ~call_argument(call, ROLE_MASK);
    /* The flags are the endpoint's defaults. This one needs a capability to apply to a tagged receive. */
    if (message->tagged && !(message->post.layer_call.object->endpoint.capabilities & FI_TAGGED_MULTI_RECV))
        message->post.flags &= ~FI_MULTI_RECV;
}

static bool is_multi_receive(const struct post *post) {
    return post->side == SIDE_RECV && post->flags & FI_MULTI_RECV;
}

static bool only_peeks(const struct post *post) {
    return post->side == SIDE_RECV && (post->flags & (FI_PEEK | FI_DISCARD)) == FI_PEEK;
}

/* Whether the recorder can tell when the message's buffer is used. A triggered call reads its buffer at
 * some later time. A counter does not tell what tag a receive got, so it serves only if the receive has no
 * wildcard. */
static bool can_follow(const struct message *message) {
    const struct post *post = &message->post;
    if (!post->layer_call.object->endpoint.modelled || post->flags & FI_TRIGGER)
        return false;
    if (post->side == SIDE_SEND)
        return !(post->flags & FI_MULTICAST);
    if (is_multi_receive(post))
        return post->has_entry && !message->tagged && message->count == 1 &&
               post->direction->queue->queue.opened >= FORMAT_DATA;
    bool is_counted = ofi_counter_shows_completion(post->counter) && message->mask == UINT64_MAX;
    return (post->has_entry || is_counted) && !(post->flags & (FI_PEEK | FI_DISCARD));
}

static void decode(struct message *message) {
    struct post *post = &message->post;
    const struct call *call = &post->layer_call.call;
    bool sends = call_takes(call, ROLE_SEND_BUFFER);
    post_decode(post, sends ? SIDE_SEND : SIDE_RECV, sends ? COUNTED_SENDS : COUNTED_RECEIVES);
    message->tagged = call->operation->variant != VARIANT_UNTAGGED;
    if (call_takes(call, ROLE_OPTIONS))
        decode_structure(message, (const struct fi_message *)call->arguments[1]);
    else
        decode_arguments(message, call);
    if (post->counter && (is_multi_receive(post) || only_peeks(post)))
        post->counter->counter.counts_more = true;
    post->has_data &= !post->layer_call.object->domain.omits_data_flag;
    post->followed = can_follow(message);
}

/* Whether the checker may assume the order of matching. It takes a receive to accept any sender, and
 * receives to match in the order of their posting. */
static bool keeps_order(const struct post *post) {
    struct object *object = post->layer_call.object;
    if (post->side == SIDE_SEND)
        return post->direction->ordered;
    bool is_directed = object->endpoint.capabilities & FI_DIRECTED_RECV && post->address != FI_ADDR_UNSPEC;
    return post->direction->ordered && !is_directed && !(post->flags & FI_CLAIM) &&
           !ofi_root(object)->endpoint.loses_messages;
}

static void describe_buffer(struct call *call) {
    const struct message *message = message_of(call);
    const struct post *post = &message->post;
    struct buffer *buffer = &call->transfer->buffers[post->side];
    int64_t *field = call->event.field;
    buffer->segment_count = 1;
    buffer->first = io_vector_segment(message->parts, message->count);
    field[FIELD_FLAGS] |= keeps_order(post) ? 0 : FLAG_RELAXED;
    if (post->side == SIDE_SEND) {
        field[FIELD_TAG] = message->tag;
    } else {
        call->transfer->has_status = buffer->may_be_short = true;
        field[FIELD_SOURCE] = ANY;
        field[FIELD_SOURCE_TAG] = call->transfer->source_tag = message->tag;
        event_add(&call->event, ROLE_MASK, message->mask);
    }
    if (post->has_data || post->side == SIDE_RECV)
        ofi_describe_data(&call->event, post->layer_call.object);
    post_describe_buffers(call);
}

static void describe(struct call *call) {
    const struct message *message = message_of(call);
    const struct post *post = &message->post;
    struct transfer *transfer = post_create_transfer(call);
    transfer->blocking = post->side == SIDE_SEND && post->flags & FI_INJECT;
    /* A send may tell a peer to go ahead, so its snapshot shows what that peer's accesses will find. */
    call->may_observe_any_window = post->side == SIDE_SEND;
    if (!post->followed)
        ofi_root(post->layer_call.object)->endpoint.loses_messages |= post->side == SIDE_RECV;
    else if (is_multi_receive(post))
        event_add(&call->event, ROLE_SIZE, message->parts[0].iov_len);
    else
        describe_buffer(call);
    recorder.hidden_writers |= post->side == SIDE_RECV && !transfer->has_status && !call->nested;
}

static struct pending entry_of(const struct message *message) {
    bool is_multi_recv = is_multi_receive(&message->post);
    return (struct pending){.kind = message->tagged ? FI_TAGGED : FI_MSG,
                            .is_multi_recv = is_multi_recv,
                            .tag = message->tag,
                            .mask = message->mask,
                            .room = is_multi_recv && message->post.followed ? message->parts[0]
                                                                            : (struct iovec){0}};
}

static void enter(struct call *call) {
    const struct post *post = &message_of(call)->post;
    post_enter(call, entry_of(message_of(call)));
    if (post->followed && post->has_data)
        ofi_keep_data(call->event.seq, SIDE_COMPARE, post->data, post->layer_call.object);
}

static void expect_answer(void *message) { post_expect_entry(message, entry_of(message)); }

/* A peek moves no data and gets no event. But its completion entry is expected, so that it is not taken
 * for another operation's. */
static ssize_t peek(struct post *post) {
    if (post->has_entry)
        recorder_run(expect_answer, post);
    ssize_t returned = ofi_forward(post->layer_call.next, post->layer_call.call.arguments);
    if (returned != 0)
        recorder_run(post_withdraw, post);
    return returned;
}

static ssize_t post(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = describe, .enter = enter, .exit = post_leave};
    if (!recorder_wanted())
        return ofi_forward(layer_call->next, layer_call->call.arguments);
    struct message message = {.post.layer_call = *layer_call};
    decode(&message);
    return only_peeks(&message.post) ? peek(&message.post) : post_make(&message.post, &handler);
}

/* clang-format off */
#define EACH_FORM(X) X(recv, 1) X(recvv, 2) X(recvmsg, 3) X(send, 4) X(sendv, 5) X(sendmsg, 6) X(inject, 7) \
    X(senddata, 8) X(injectdata, 9)
#define DEFINE(name, entry) OFI_HOOK(name, fi_##name, TABLE_MESSAGES, entry, post) \
    OFI_HOOK(t##name, fi_t##name, TABLE_TAGGED, entry, post)
#define LIST_UNTAGGED(name, entry) [entry] = hook_##name,
#define LIST_TAGGED(name, entry) [entry] = hook_t##name,
EACH_FORM(DEFINE)
const struct hooks ofi_message_hooks = {10, {EACH_FORM(LIST_UNTAGGED)}};
const struct hooks ofi_tagged_hooks = {10, {EACH_FORM(LIST_TAGGED)}};
/* clang-format on */
