/* Tagged messages, active messages and streams. */
#include "faulty.h"

#include <unistd.h>

enum { HIGH_TAG_BIT = 1 << 20 };

static const ucp_request_param_t plain;

/* Keeps every other payload back, and says which one to send after this one. */
static bool keeps_back(struct payload payload, struct payload *overtaken) {
    static struct payload kept;
    *overtaken = (struct payload){0};
    if (!fault_is("ucp-overtake") || payload_size(payload) == 0)
        return false;
    *overtaken = kept;
    kept = kept.buffer ? (struct payload){0} : payload_copy(payload);
    return kept.buffer;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param) {
    struct payload sent = payload_damaged(payload_of(buffer, count, param)), overtaken;
    static ucp_tag_t kept_tag;
    if (keeps_back(sent, &overtaken)) {
        kept_tag = tag;
        return NULL;
    }
    if (fault_is("ucp-wrong-tag") && payload_size(sent) > 0)
        tag ^= HIGH_TAG_BIT;
    ucs_status_ptr_t returned = REAL(ucp_tag_send_nbx)(endpoint, sent.buffer, sent.count, tag, &sent.param);
    if (overtaken.buffer)
        complete(endpoint,
                 REAL(ucp_tag_send_nbx)(endpoint, overtaken.buffer, overtaken.count, kept_tag, &plain));
    return returned;
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param) {
    struct payload sent = payload_damaged(payload_of(buffer, count, param));
    void *returned = REAL(ucp_tag_send_sync_nbx)(endpoint, sent.buffer, sent.count, tag, &sent.param);
    if (fault_is("ucp-slow-return"))
        usleep(1000);
    return returned;
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count,
                                     const ucp_request_param_t *param) {
    struct payload sent = payload_damaged(payload_of(buffer, count, param)), overtaken;
    if (keeps_back(sent, &overtaken))
        return NULL;
    ucs_status_ptr_t returned = REAL(ucp_stream_send_nbx)(endpoint, sent.buffer, sent.count, &sent.param);
    if (overtaken.buffer)
        complete(endpoint, REAL(ucp_stream_send_nbx)(endpoint, overtaken.buffer, overtaken.count, &plain));
    return returned;
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h endpoint, unsigned id, const void *header, size_t header_size,
                                 const void *buffer, size_t count, const ucp_request_param_t *param) {
    struct payload sent = payload_damaged(payload_of(buffer, count, param));
    if (fault_is("ucp-flip-header") && header_size > 0) {
        header = fault_copy(header, header_size);
        fault_flip_bit((void *)header, header_size);
    }
    if (fault_is("ucp-send-twice"))
        complete(endpoint, REAL(ucp_am_send_nbx)(endpoint, id, header, header_size, buffer, count, &plain));
    return REAL(ucp_am_send_nbx)(endpoint, id, header, header_size, sent.buffer, sent.count, &sent.param);
}

/* Only for a contiguous buffer. */
static void *destination(void *buffer, size_t count, const ucp_request_param_t *param) {
    size_t size = payload_size(payload_of(buffer, count, param));
    if (size > 0 && fault_is("ucp-destination-shift"))
        return (char *)buffer - WORD;
    if (size > 0 && fault_is("ucp-lose-data"))
        return fault_allocate(size);
    return buffer;
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t mask, const ucp_request_param_t *param) {
    if (fault_is("ucp-ignore-mask") && count > 0)
        mask = 0;
    return REAL(ucp_tag_recv_nbx)(worker, destination(buffer, count, param), count, tag, mask, param);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *descriptor, void *buffer, size_t count,
                                      const ucp_request_param_t *param) {
    return REAL(ucp_am_recv_data_nbx)(worker, descriptor, destination(buffer, count, param), count, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h endpoint, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param) {
    return REAL(ucp_stream_recv_nbx)(endpoint, destination(buffer, count, param), count, length, param);
}
