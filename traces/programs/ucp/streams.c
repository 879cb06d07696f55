/* Byte streams, which the receiver may cut differently from the sender. Every rank sends to its right. */
#include "payloads.h"

static ucs_status_ptr_t send_bytes(size_t from, size_t bytes) {
    return ucp_stream_send_nbx(endpoints[right], (char *)out + from, bytes, &plain);
}

/* Returns how many bytes came. */
static size_t receive_bytes(enum style style, size_t at, size_t most, uint32_t flags) {
    struct operation receive;
    size_t length = 0;
    receive.returned = ucp_stream_recv_nbx(endpoints[left], (char *)in + at, most, &length,
                                           with_flags(prepare(&receive, style, LENGTH_CALLBACK), flags));
    while (style == BY_TEST && UCS_PTR_IS_PTR(receive.returned) &&
           ucp_stream_recv_request_test(receive.returned, &length) == UCS_INPROGRESS)
        progress();
    MUST(complete(&receive));
    return receive.called_back ? receive.length : length;
}

static void pass_on(enum style style, int count) {
    struct operation send;
    renew(count);
    /* See real-bugs/ucp_stream_forced_request.c. */
    prepare(&send, style == BY_FORCED_CALLBACK ? BY_CALLBACK : style, PLAIN_CALLBACK);
    send.returned = ucp_stream_send_nbx(endpoints[right], out, BYTES(count), &send.param);
    expect("the length", receive_bytes(style, 0, BYTES(count), UCP_STREAM_RECV_FLAG_WAITALL) == BYTES(count));
    MUST(complete(&send));
    expect_from_left("ucp_stream_recv_nbx", count);
}

SCENARIO(one_piece) { pass_on(BY_TEST, SMALL); }

SCENARIO(every_size) {
    FOR_EACH_STYLE(style)
    for (int i = 1; i < LENGTH(sizes); i++)
        pass_on(style, sizes[i]);
}

SCENARIO(joined) {
    enum { PARTS = 4, PART = BYTES(SMALL) };
    renew(PARTS * SMALL);
    for (int i = 0; i < PARTS; i++)
        MUST(finish(send_bytes(i * PART, PART)));
    receive_bytes(BY_TEST, 0, PARTS * PART, UCP_STREAM_RECV_FLAG_WAITALL);
    expect_from_left("ucp_stream_recv_nbx", PARTS * SMALL);
}

SCENARIO(cut_differently) {
    enum { TOTAL = BYTES(MEDIUM), SENT = 1000, RECEIVED = 777 };
    FOR_EACH_STYLE(style) {
        renew(MEDIUM);
        for (size_t at = 0; at < TOTAL; at += SENT)
            MUST(finish(send_bytes(at, SENT)));
        for (size_t at = 0; at < TOTAL;)
            at += receive_bytes(style, at, TOTAL - at < RECEIVED ? TOTAL - at : RECEIVED, 0);
        expect_from_left("ucp_stream_recv_nbx", MEDIUM);
    }
}

SCENARIO(in_the_librarys_buffers) {
    renew(LARGE);
    ucs_status_ptr_t sent = send_bytes(0, BYTES(LARGE));
    ucp_stream_poll_ep_t ready;
    while (ucp_stream_worker_poll(worker, &ready, 1, 0) == 0)
        progress();
    for (size_t at = 0, length; at < BYTES(LARGE); progress()) {
        void *data = ucp_stream_recv_data_nb(endpoints[left], &length);
        if (!UCS_PTR_IS_PTR(data))
            continue;
        memcpy((char *)in + at, data, length);
        ucp_stream_data_release(endpoints[left], data);
        at += length;
    }
    MUST(finish(sent));
    expect_from_left("ucp_stream_recv_data_nb", LARGE);
    meet();
}

static void ignore_length(void *request, ucs_status_t status, size_t length) {
    (void)request, (void)status, (void)length;
}

SCENARIO(legacy_calls_with_vectors) {
    for (int i = 1; i < LENGTH(sizes); i++) {
        ucp_dt_iov_t from[PIECES], to[PIECES];
        size_t length;
        cut(from, out, sizes[i], 1);
        cut(to, in, sizes[i], BYTES(sizes[i]) - 1);
        renew(sizes[i]);
        ucs_status_ptr_t sent =
            ucp_stream_send_nb(endpoints[right], from, PIECES, ucp_dt_make_iov(), ignore_completion, 0);
        MUST(finish(ucp_stream_recv_nb(endpoints[left], to, PIECES, ucp_dt_make_iov(), ignore_length, &length,
                                       UCP_STREAM_RECV_FLAG_WAITALL)));
        MUST(finish(sent));
        expect_from_left("ucp_stream_recv_nb", sizes[i]);
    }
}
