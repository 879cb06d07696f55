/* UCP's datatypes. A generic datatype is packed by the program's own code, so its bytes are not known. */
#include "../io_vector.h"
#include "ucp.h"

static struct layout *bytes(void) {
    static struct layout *byte;
    return byte ? byte : (byte = layout_named("byte"));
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
        buffer->first = io_vector_segment((const struct iovec *)address, count);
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
