/* Sends and receives, with tags and without. */
#include <errno.h>
#include <time.h>

#include "../io_vector.h"
#include "pending.h"

/* The arguments of any form of the call. */
struct message {
    struct ofi_call whole;
    enum side side;
    struct direction *direction;
    const struct iovec *parts;
    size_t count;
    struct iovec only_part;
    uint64_t address, tag, mask, flags, peer;
    word context;
    bool tagged, has_entry, followed;
    struct pending *pending;
};

static struct message *message_of(const struct call *call) { return (struct message *)call; }

static void decode_structure(struct message *message, const struct fi_message *given) {
    message->parts = given->parts;
    message->count = given->count;
    message->address = given->address;
    message->context = message->tagged ? given->tagged.context : given->context;
    message->tag = message->tagged ? given->tagged.tag : 0;
    message->mask = message->tagged ? ~given->tagged.ignore : UINT64_MAX;
    message->flags = call_argument(&message->whole.call, ROLE_OPTIONS);
}

static void decode_arguments(struct message *message) {
    const struct call *call = &message->whole.call;
    bool is_vector = call_takes(call, ROLE_LENGTH);
    message->only_part = (struct iovec){(void *)call->arguments[1], call_argument(call, ROLE_COUNT)};
    message->parts = is_vector ? (const struct iovec *)call->arguments[1] : &message->only_part;
    message->count = is_vector ? call_argument(call, ROLE_LENGTH) : 1;
    message->address = call_argument(call, ROLE_ADDRESS);
    message->context = call_argument(call, ROLE_CONTEXT);
    message->tag = call_argument(call, message->side == SIDE_SEND ? ROLE_TAG : ROLE_SOURCE_TAG);
    message->mask = ~call_argument(call, ROLE_MASK);
    message->flags = call->operation->form == FORM_BLOCKING ? FI_INJECT : message->direction->flags;
}

static bool is_multi_receive(const struct message *message) {
    return message->side == SIDE_RECV && message->flags & FI_MULTI_RECV;
}

static bool only_peeks(const struct message *message) {
    return message->side == SIDE_RECV && (message->flags & (FI_PEEK | FI_DISCARD)) == FI_PEEK;
}

/* A triggered call reads its buffer at some later time, and a receive without an entry never says that it is
 * over. */
static bool can_follow(const struct message *message) {
    if (!message->whole.object->endpoint.modelled || message->flags & FI_TRIGGER)
        return false;
    if (message->side == SIDE_SEND)
        return !(message->flags & FI_MULTICAST);
    if (is_multi_receive(message))
        return message->has_entry && !message->tagged && message->count == 1 &&
               message->direction->queue->queue.opened >= FORMAT_DATA;
    return message->has_entry && !(message->flags & (FI_PEEK | FI_DISCARD));
}

static void decode(struct message *message) {
    const struct call *call = &message->whole.call;
    message->side = call_takes(call, ROLE_SEND_BUFFER) ? SIDE_SEND : SIDE_RECV;
    message->tagged = call->operation->variant != VARIANT_UNTAGGED;
    message->direction = &message->whole.object->endpoint.sides[message->side];
    if (call_takes(call, ROLE_OPTIONS))
        decode_structure(message, (const struct fi_message *)call->arguments[1]);
    else
        decode_arguments(message);
    message->has_entry = message->direction->queue && call->operation->form != FORM_BLOCKING &&
                         (!message->direction->selective || message->flags & FI_COMPLETION);
    message->followed = can_follow(message);
}

/* The checker takes a receive to accept any sender, and the messages in the order of its posting. */
static bool keeps_order(const struct message *message) {
    struct object *object = message->whole.object;
    if (message->side == SIDE_SEND)
        return message->direction->ordered;
    bool is_directed = object->endpoint.capabilities & FI_DIRECTED_RECV && message->address != FI_ADDR_UNSPEC;
    return message->direction->ordered && !is_directed && !(message->flags & FI_CLAIM) &&
           !ofi_root(object)->endpoint.loses_messages;
}

static void describe_buffer(struct message *message) {
    struct call *call = &message->whole.call;
    struct buffer *buffer = &call->transfer->buffers[message->side];
    int64_t *field = call->event.field;
    buffer->segment_count = 1;
    buffer->first = io_vector_segment(message->parts, message->count);
    field[FIELD_FLAGS] |= keeps_order(message) ? 0 : FLAG_RELAXED;
    if (message->side == SIDE_SEND) {
        field[FIELD_TAG] = message->tag;
        event_add(&call->event, ROLE_IDENTITY, message->peer);
    } else {
        call->transfer->has_status = buffer->may_be_short = true;
        field[FIELD_SOURCE] = ANY;
        field[FIELD_SOURCE_TAG] = message->tag;
        event_add(&call->event, ROLE_MASK, message->mask);
    }
    transfer_describe(call->transfer, &call->event);
    layout_release(buffer->first.type);
}

static void describe(struct call *call) {
    struct message *message = message_of(call);
    struct object *object = message->whole.object;
    struct transfer *transfer = call->transfer = transfer_create();
    recorder.has_communicated = true;
    ofi_name_provider(object);
    transfer->operation = call->operation;
    transfer->nested = call->nested;
    transfer->blocking = message->side == SIDE_SEND && message->flags & FI_INJECT;
    /* In these modes the provider writes to a context, which often lies next to its buffer. */
    transfer->writes_unseen = object->endpoint.mode & (FI_CONTEXT | FI_CONTEXT2);
    if (message->flags)
        event_add(&call->event, ROLE_OPTIONS, message->flags);
    if (!message->followed)
        ofi_root(object)->endpoint.loses_messages |= message->side == SIDE_RECV;
    else if (is_multi_receive(message))
        event_add(&call->event, ROLE_SIZE, message->parts[0].iov_len);
    else
        describe_buffer(message);
    bool has_unseen_destinations = object->endpoint.capabilities & (FI_RMA | FI_ATOMIC) ||
                                   (message->side == SIDE_RECV && !transfer->has_status);
    recorder.hidden_writers |= has_unseen_destinations && !call->nested;
}

static bool ends_by_entry(const struct message *message) {
    const struct transfer *transfer = message->whole.call.transfer;
    return message->has_entry && !transfer->blocking && buffer_exists(&transfer->buffers[message->side]);
}

static void expect_entry(struct message *message, struct transfer *transfer) {
    bool has_room = message->followed && is_multi_receive(message);
    message->pending = ofi_expect((struct pending){.endpoint = message->whole.object,
                                                   .transfer = transfer,
                                                   .context = message->context,
                                                   .side = message->side,
                                                   .tagged = message->tagged,
                                                   .takes_many = is_multi_receive(message),
                                                   .tag = message->tag,
                                                   .mask = message->mask,
                                                   .room = has_room ? message->parts[0] : (struct iovec){0}});
}

/* Another thread may read the entry before this call has returned. */
static void enter(struct call *call) {
    struct message *message = message_of(call);
    transfer_name(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
    call->transfer->references += ends_by_entry(message);
    if (message->has_entry)
        expect_entry(message, ends_by_entry(message) ? call->transfer : NULL);
}

static void withdraw(void *context) {
    struct message *message = context;
    if (message->pending)
        ofi_withdraw(message->direction->queue, message->context, message->pending);
}

static void leave(struct call *call) {
    struct message *message = message_of(call);
    struct transfer *transfer = call->transfer;
    struct journal_completion end = {.outcome = OUTCOME_DONE, .bytes = -1};
    if (call->result != 0) {
        end.outcome = OUTCOME_CANCELLED;
        withdraw(message);
    } else if (!transfer->blocking && buffer_exists(&transfer->buffers[SIDE_SEND])) {
        end.outcome = OUTCOME_ABANDONED;
    }
    if (call->result != 0 || !ends_by_entry(message))
        transfer_complete(transfer, end);
    else if (!call->nested)
        transfer_watch(transfer, WATCH_IF_CHEAP);
    transfer_release(transfer);
}

static const struct handler handler = {.describe = describe, .enter = enter, .exit = leave};

static ssize_t record_and_post(struct ofi_call *whole) {
    ofi_enter(whole, &handler);
    whole->call.result = whole->returned = ofi_forward(whole->next, whole->call.arguments);
    call_leave(&whole->call);
    return whole->returned;
}

/* A program spins on a call until the provider has room, and none of those attempts may cost a digest or a
 * row. With one thread, nothing can have touched a source or taken its entry by the time the call returns. */
static ssize_t post_and_record(struct ofi_call *whole) {
    struct timespec began;
    clock_gettime(CLOCK_MONOTONIC, &began);
    whole->call.result = whole->returned = ofi_forward(whole->next, whole->call.arguments);
    if (whole->returned != -EAGAIN) {
        whole->call.event.began = began.tv_sec * 1000000000 + began.tv_nsec;
        ofi_enter(whole, &handler);
        call_leave(&whole->call);
    }
    return whole->returned;
}

static void expect_answer(void *message) { expect_entry(message, NULL); }

/* It moves no data and gets no row, but its entry must not be taken for another's. */
static ssize_t peek(struct message *message) {
    if (message->has_entry)
        recorder_run(expect_answer, message);
    ssize_t returned = ofi_forward(message->whole.next, message->whole.call.arguments);
    if (returned != 0)
        recorder_run(withdraw, message);
    return returned;
}

static ssize_t post(struct ofi_call *whole) {
    if (!recorder_wanted())
        return ofi_forward(whole->next, whole->call.arguments);
    struct message message = {.whole = *whole};
    decode(&message);
    if (only_peeks(&message))
        return peek(&message);
    ofi_identify(whole->object);
    if (message.followed && message.side == SIDE_SEND)
        message.peer = ofi_identify_peer(whole->object, message.address);
    bool may_be_retry = message.direction->was_full && !ofi_has_threads;
    ssize_t returned = may_be_retry ? post_and_record(&message.whole) : record_and_post(&message.whole);
    message.direction->was_full = returned == -EAGAIN;
    return returned;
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
