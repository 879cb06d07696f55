/* Faults that send other bytes than the program gave. */
#include "faulty.h"

#include <string.h>

static ucp_datatype_t datatype_of(struct payload payload) {
    return payload.param.op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE ? payload.param.datatype
                                                                   : ucp_dt_make_contig(1);
}

static bool is_vector(struct payload payload) { return datatype_of(payload) == ucp_dt_make_iov(); }

struct payload payload_of(const void *buffer, size_t count, const ucp_request_param_t *param) {
    return (struct payload){buffer, count, *param};
}

size_t payload_size(struct payload payload) {
    size_t size = 0;
    for (size_t i = 0; is_vector(payload) && i < payload.count; i++)
        size += ((const ucp_dt_iov_t *)payload.buffer)[i].length;
    if ((datatype_of(payload) & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG)
        size = payload.count * (datatype_of(payload) >> UCP_DATATYPE_SHIFT);
    return (size_t)fault_parameter("FAULTY_SIZE", size) == size ? size : 0;
}

struct payload payload_copy(struct payload payload) {
    size_t size = payload_size(payload);
    const ucp_dt_iov_t whole = {(void *)payload.buffer, size};
    const ucp_dt_iov_t *piece = is_vector(payload) ? payload.buffer : &whole;
    char *bytes = fault_allocate(size);
    for (size_t at = 0; at < size; at += piece++->length)
        if (piece->length)
            memcpy(bytes + at, piece->buffer, piece->length);
    payload.param.op_attr_mask &= ~(UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_MEMH);
    return (struct payload){bytes, size, payload.param};
}

struct payload payload_damaged(struct payload payload) {
    static struct payload first;
    size_t size = payload_size(payload);
    if (size == 0)
        return payload;
    if (fault_is("ucp-flip-bit")) {
        payload = payload_copy(payload);
        fault_flip_bit((void *)payload.buffer, size);
    } else if (fault_is("ucp-source-shift") && !is_vector(payload)) {
        payload.buffer = (const char *)payload.buffer - WORD;
    } else if (fault_is("ucp-stale-source")) {
        payload = payload_copy(payload);
        if (first.count != size)
            first = payload;
        payload.buffer = first.buffer;
    }
    return payload;
}
