/* UCP's datatypes. A generic one runs the program's own code to pack, so its bytes are not known. */
#include "ucp.h"

static struct layout *bytes(void) {
    static struct layout *byte;
    return byte ? byte : (byte = layout_named("byte"));
}

static struct segment gather(const struct ucp_vector *parts, int64_t count) {
    if (count < 0 || count > MAX_LIST_LENGTH / 5 ||
        !memory_readable((uintptr_t)parts, count * sizeof *parts, TRUST_IN_USE))
        return (struct segment){0};
    int64_t used = 0, first = 0;
    for (int64_t i = count; i-- > 0;)
        if (parts[i].length > 0)
            used++, first = i;
    if (used <= 1)
        return (struct segment){used ? parts[first].buffer : 0, used ? parts[first].length : 0,
                                layout_hold(bytes())};
    struct layout *layout = layout_begin(used);
    struct piece *piece = layout->pieces;
    for (int64_t i = first; i < count; i++)
        if (parts[i].length > 0)
            *piece++ = (struct piece){.displacement = parts[i].buffer - parts[first].buffer,
                                      .blocks = 1,
                                      .items = parts[i].length,
                                      .type = bytes()};
    layout = layout_measure(layout);
    return (struct segment){parts[first].buffer, 1, layout ? layout_define(layout) : NULL};
}

void ucp_set_buffer(struct buffer *buffer, const struct call *call) {
    const struct ucp_request_parameters *parameters = &ucp_call_of(call)->parameters;
    word address = call_argument(call, buffer->side == SIDE_SEND ? ROLE_SEND_BUFFER : ROLE_RECV_BUFFER);
    word datatype = parameters->mask & UCP_HAS_DATATYPE ? parameters->datatype : 1 << UCP_DATATYPE_SHIFT;
    int64_t count = call_argument(call, ROLE_COUNT);
    buffer->segment_count = 1;
    if ((datatype & UCP_DATATYPE_CLASS) == UCP_CONTIGUOUS)
        buffer->first =
            (struct segment){address, count * (datatype >> UCP_DATATYPE_SHIFT), layout_hold(bytes())};
    else if ((datatype & UCP_DATATYPE_CLASS) == UCP_VECTOR)
        buffer->first = gather((const struct ucp_vector *)address, count);
    else
        buffer->first = (struct segment){address, count, NULL};
    call->transfer->writes_unseen |= !buffer->first.type;
}

void ucp_describe_buffers(struct call *call) {
    uint32_t hints = ucp_call_of(call)->parameters.mask & UCP_CHOOSES_PROTOCOL;
    if (hints && !call->nested)
        event_add(&call->event, ROLE_PARAMETERS, hints);
    transfer_describe(call->transfer, &call->event);
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        layout_release(call->transfer->buffers[side].first.type);
}
