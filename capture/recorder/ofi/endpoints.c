/* Endpoints, with their aliases and contexts, and what is bound to them. */
#include <string.h>

#include "ofi.h"

/* Makes a call that sets an endpoint up, and then wraps its tables again. A provider may choose new tables
 * in any such call: cxi has stubs in them until fi_enable. It may also write to them, or copy them to a
 * new object, so with `unwraps` it gets its own back for the call. */
static ssize_t set_up(struct ofi_call *layer_call, bool unwraps, bool records) {
    if (unwraps)
        ofi_unwrap(layer_call->object);
    layer_call->returned =
        records ? ofi_call(layer_call, NULL) : (int)ofi_forward(layer_call->next, layer_call->call.arguments);
    ofi_wrap(layer_call->object);
    return layer_call->returned;
}

static ssize_t set_option(struct ofi_call *layer_call) {
    return set_up(layer_call, !layer_call->object->endpoint.enabled, false);
}

static ssize_t open_context(struct ofi_call *layer_call);

OFI_HOOK(set_option, fi_enable, TABLE_OWN, ENDPOINT_SET_OPTION, set_option)
OFI_HOOK(transmit_context, fi_tx_context, TABLE_OWN, ENDPOINT_TRANSMIT_CONTEXT, open_context)
OFI_HOOK(receive_context, fi_rx_context, TABLE_OWN, ENDPOINT_RECEIVE_CONTEXT, open_context)

static const struct hooks own_hooks = {8,
                                       {[ENDPOINT_SET_OPTION] = hook_set_option,
                                        [ENDPOINT_TRANSMIT_CONTEXT] = hook_transmit_context,
                                        [ENDPOINT_RECEIVE_CONTEXT] = hook_receive_context}};

static struct endpoint *adopt(struct fid *fid, const struct object *maker) {
    struct object *object = ofi_adopt(fid, OBJECT_ENDPOINT, maker);
    if (!object)
        return NULL;
    object->hooks[TABLE_OWN] = &own_hooks;
    object->hooks[TABLE_MESSAGES] = &ofi_message_hooks;
    object->hooks[TABLE_TAGGED] = &ofi_tagged_hooks;
    object->hooks[TABLE_RMA] = &ofi_rma_hooks;
    object->hooks[TABLE_ATOMICS] = &ofi_atomic_hooks;
    object->hooks[TABLE_COLLECTIVES] = &ofi_collective_hooks;
    ofi_wrap(object);
    return &object->endpoint;
}

static void take_attributes(struct endpoint *endpoint, enum side side,
                            const struct fi_context_attributes *given) {
    if (!given)
        return;
    endpoint->capabilities |= given->capabilities;
    endpoint->mode |= given->mode;
    endpoint->sides[side].flags = given->flags;
    endpoint->sides[side].ordered = given->message_order & FI_ORDER_SAS;
}

ssize_t ofi_open_endpoint(struct ofi_call *layer_call) {
    if (ofi_call(layer_call, NULL) != 0)
        return layer_call->returned;
    enum operation_id id = layer_call->call.event.operation;
    struct endpoint *endpoint = adopt(*(struct fid **)layer_call->call.arguments[2], layer_call->object);
    if (!endpoint || id == OPERATION_fi_srx_context)
        return 0;
    const struct fi_info *info = (const void *)layer_call->call.arguments[1];
    endpoint->capabilities = info->capabilities;
    endpoint->mode = info->mode;
    endpoint->address_format = info->address_format;
    take_attributes(endpoint, SIDE_SEND, info->transmit);
    take_attributes(endpoint, SIDE_RECV, info->receive);
    endpoint->is_scalable = id == OPERATION_fi_scalable_ep;
    if (!info->endpoint)
        return 0;
    endpoint->modelled = info->endpoint->type == FI_EP_RDM && !(endpoint->mode & FI_MSG_PREFIX);
    if (info->transmit && info->receive)
        endpoint->order = info->transmit->message_order & info->receive->message_order;
    memcpy(endpoint->ordered_sizes, info->endpoint->ordered_sizes, sizeof endpoint->ordered_sizes);
    return 0;
}

static struct endpoint *adopt_child(struct fid *fid, struct object *parent) {
    struct endpoint *child = adopt(fid, parent);
    const struct endpoint *model = &parent->endpoint;
    if (!child)
        return NULL;
    child->parent = ofi_hold(parent);
    child->capabilities = model->capabilities;
    child->mode = model->mode;
    child->modelled = model->modelled;
    for (enum side side = SIDE_SEND; side <= SIDE_RECV; side++) {
        child->sides[side].flags = model->sides[side].flags;
        child->sides[side].ordered = model->sides[side].ordered;
    }
    return child;
}

/* The contexts of a scalable endpoint share its address, and nothing orders the messages of one with those
 * of another. */
static ssize_t open_context(struct ofi_call *layer_call) {
    const word *arguments = layer_call->call.arguments;
    if (set_up(layer_call, true, true) != 0)
        return layer_call->returned;
    struct endpoint *context = adopt_child(*(struct fid **)arguments[3], layer_call->object);
    enum side side = layer_call->call.event.operation == OPERATION_fi_tx_context ? SIDE_SEND : SIDE_RECV;
    if (context) {
        take_attributes(context, side, (const void *)arguments[2]);
        context->sides[side].ordered = false;
    }
    return 0;
}

static void replace(struct object **held, struct object *object) {
    ofi_hold(object);
    ofi_release(*held);
    *held = object;
}

static bool names_side(uint64_t flags, enum side side) {
    return flags & (side == SIDE_SEND ? FI_SEND : FI_RECV);
}

static void bind_counter(struct object *endpoint, struct object *counter, uint64_t flags) {
    static const uint64_t kinds[COUNTED_LIMIT] = {[COUNTED_SENDS] = FI_SEND,
                                                  [COUNTED_RECEIVES] = FI_RECV,
                                                  [COUNTED_WRITES] = FI_WRITE,
                                                  [COUNTED_READS] = FI_READ};
    for (enum counted kind = 0; kind < COUNTED_LIMIT; kind++)
        if (flags & kinds[kind])
            replace(&endpoint->endpoint.counters[kind], counter);
    ofi_bind_counter(counter, endpoint, flags);
}

ssize_t ofi_bind(struct ofi_call *layer_call) {
    if (layer_call->object->class == OBJECT_REGION)
        return ofi_bind_region(layer_call);
    if (layer_call->object->class != OBJECT_ENDPOINT)
        return ofi_forward(layer_call->next, layer_call->call.arguments);
    struct endpoint *endpoint = &layer_call->object->endpoint;
    struct object *bound = ofi_object((const struct fid *)layer_call->call.arguments[1]);
    uint64_t flags = layer_call->call.arguments[2];
    if (set_up(layer_call, !endpoint->enabled, true) != 0 || !bound)
        return layer_call->returned;
    if (bound->class == OBJECT_ADDRESSES)
        replace(&endpoint->addresses, bound);
    if (bound->class == OBJECT_COUNTER)
        bind_counter(layer_call->object, bound, flags);
    for (enum side side = SIDE_SEND; bound->class == OBJECT_QUEUE && side <= SIDE_RECV; side++)
        if (names_side(flags, side)) {
            replace(&endpoint->sides[side].queue, bound);
            endpoint->sides[side].selective = flags & FI_SELECTIVE_COMPLETION;
        }
    return 0;
}

static void set_flags(struct endpoint *endpoint, uint64_t flags) {
    for (enum side side = SIDE_SEND; side <= SIDE_RECV; side++)
        if (names_side(flags, side))
            endpoint->sides[side].flags = flags & ~(FI_SEND | FI_RECV);
}

static void adopt_alias(const struct fi_alias *request, struct object *parent) {
    struct endpoint *alias = adopt_child(*request->made, parent);
    if (!alias)
        return;
    alias->is_alias = true;
    alias->enabled = parent->endpoint.enabled;
    for (enum side side = SIDE_SEND; side <= SIDE_RECV; side++) {
        alias->sides[side].queue = ofi_hold(parent->endpoint.sides[side].queue);
        alias->sides[side].selective = parent->endpoint.sides[side].selective;
    }
    set_flags(alias, request->flags);
}

static void list_endpoint(void *endpoint) { ofi_endpoint_id(endpoint); }

ssize_t ofi_control(struct ofi_call *layer_call) {
    struct object *object = layer_call->object;
    if (object->class == OBJECT_REGION)
        return ofi_control_region(layer_call);
    if (object->class != OBJECT_ENDPOINT)
        return ofi_forward(layer_call->next, layer_call->call.arguments);
    int command = layer_call->call.arguments[1];
    const void *argument = (const void *)layer_call->call.arguments[2];
    if (set_up(layer_call, !object->endpoint.enabled || command == FI_ALIAS, command == FI_ENABLE) != 0)
        return layer_call->returned;
    if (command == FI_SETOPSFLAG) {
        set_flags(&object->endpoint, *(const uint64_t *)argument);
    } else if (command == FI_ALIAS) {
        adopt_alias(argument, object);
    } else if (command == FI_ENABLE && recorder_wanted()) {
        object->endpoint.enabled = true;
        ofi_identify(object);
        recorder_run(list_endpoint, object);
    }
    return 0;
}
