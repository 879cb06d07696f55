/* Atomics. */
#include "faulty.h"

#include <string.h>
#include <unistd.h>

struct target {
    ucp_ep_h endpoint;
    uint64_t address;
    ucp_rkey_h key;
    size_t size;
};

/* Returns the old value, when the operation is complete. */
static uint64_t apply(struct target target, ucp_atomic_op_t op, uint64_t operand, uint64_t reply) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                 .datatype = ucp_dt_make_contig(target.size),
                                 .reply_buffer = &reply};
    complete(target.endpoint,
             REAL(ucp_atomic_op_nbx)(target.endpoint, op, &operand, 1, target.address, target.key, &param));
    return reply;
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h endpoint, ucp_atomic_op_t op, const void *buffer, size_t count,
                                   uint64_t address, ucp_rkey_h key, const ucp_request_param_t *param) {
    struct target target = {endpoint, address, key, param->datatype >> UCP_DATATYPE_SHIFT};
    uint64_t operand = 0, reply = 0;
    void *reply_buffer = param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER ? param->reply_buffer : &reply;
    memcpy(&operand, buffer, target.size);
    memmove(&reply, reply_buffer, target.size);
    size_t reply_size = target.size;
    bool is_lower_half = target.size == 4 && address % WORD == 0;

    uint64_t old;
    if (fault_is("ucp-swap-operands") && op == UCP_ATOMIC_OP_CSWAP) {
        old = apply(target, op, reply, operand);
    } else if (fault_is("ucp-clobber-neighbour") && is_lower_half) {
        old = apply(target, op, operand, reply);
        target.address += target.size;
        apply(target, UCP_ATOMIC_OP_SWAP, 0, 0);
    } else if (fault_is("ucp-widen-atomic") && is_lower_half) {
        target.size = WORD;
        old = apply(target, op, operand, reply);
    } else if (fault_is("ucp-split-fetch-add") && op == UCP_ATOMIC_OP_ADD) {
        old = apply(target, op, 0, 0);
        usleep(1000);
        apply(target, UCP_ATOMIC_OP_SWAP, old + operand, 0);
    } else if (fault_is("ucp-fetch-new-value") && op == UCP_ATOMIC_OP_ADD) {
        old = apply(target, op, operand, reply) + operand;
    } else if (fault_is("ucp-refuse-but-apply") && address % target.size != 0) {
        target.address -= address % target.size;
        apply(target, op, operand, reply);
        return UCS_STATUS_PTR(UCS_ERR_INVALID_PARAM);
    } else {
        return REAL(ucp_atomic_op_nbx)(endpoint, op, buffer, count, address, key, param);
    }
    memcpy(reply_buffer, &old, reply_size);
    return NULL;
}
