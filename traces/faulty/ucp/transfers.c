/* Puts and gets. */
#include "faulty.h"

/* A key does not tell where its mapping starts. The test programs work in its first page. */
static uint64_t remote(uint64_t address) {
    if (fault_is("ucp-remote-base"))
        return address & ~(uint64_t)4095;
    return fault_is("ucp-remote-shift") ? address - WORD : address;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, uint64_t address,
                             ucp_rkey_h key, const ucp_request_param_t *param) {
    struct payload sent = payload_damaged(payload_of(buffer, count, param));
    size_t size = payload_size(sent);
    if (size == 0)
        return REAL(ucp_put_nbx)(endpoint, buffer, count, address, key, param);
    if (fault_is("ucp-lose-data") ||
        delay((struct access){endpoint, false, (void *)buffer, size, address, key}))
        return NULL;
    if (fault_is("ucp-overrun"))
        sent.count += WORD;
    return REAL(ucp_put_nbx)(endpoint, sent.buffer, sent.count, remote(address), key, &sent.param);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h endpoint, void *buffer, size_t count, uint64_t address, ucp_rkey_h key,
                             const ucp_request_param_t *param) {
    size_t size = payload_size(payload_of(buffer, count, param));
    if (size == 0)
        return REAL(ucp_get_nbx)(endpoint, buffer, count, address, key, param);
    if (fault_is("ucp-lose-data") || delay((struct access){endpoint, true, buffer, size, address, key}))
        return NULL;
    if (fault_is("ucp-flip-bit")) {
        complete(endpoint,
                 REAL(ucp_get_nbx)(endpoint, buffer, size, address, key, &(ucp_request_param_t){0}));
        fault_flip_bit(buffer, size);
        return NULL;
    }
    return REAL(ucp_get_nbx)(endpoint, buffer, count, remote(address), key, param);
}
