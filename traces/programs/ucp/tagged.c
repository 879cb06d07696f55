/* Tagged messages. Every rank sends to its right and receives from its left. */
#include "payloads.h"

#include <stdlib.h>

enum { TAG = 0x700, MESSAGES = 8 };

static ucs_status_ptr_t send_ints(const int *values, int count, ucp_tag_t tag) {
    return ucp_tag_send_nbx(endpoints[right], values, BYTES(count), tag, &plain);
}

static ucs_status_ptr_t receive_ints(int *values, int count, ucp_tag_t tag, ucp_tag_t mask) {
    return ucp_tag_recv_nbx(worker, values, BYTES(count), tag, mask, &plain);
}

static ucp_tag_message_h probe(bool remove, ucp_tag_recv_info_t *info) {
    ucp_tag_message_h message;
    while (!(message = ucp_tag_probe_nb(worker, TAG, WHOLE_TAG, remove, info)))
        progress();
    return message;
}

static void pass_on(int count) {
    renew(count);
    ucs_status_ptr_t sent = send_ints(out, count, TAG);
    MUST(finish(receive_ints(in, count, TAG, WHOLE_TAG)));
    MUST(finish(sent));
    expect_from_left("ucp_tag_recv_nbx", count);
}

SCENARIO(one_message) { pass_on(setting("COUNT", SMALL)); }

SCENARIO(eight_messages) {
    for (int i = 0; i < MESSAGES; i++) {
        fill(out, SMALL, i);
        MUST(finish(send_ints(out, SMALL, TAG)));
    }
    for (int i = 0; i < MESSAGES; i++) {
        MUST(finish(receive_ints(in, SMALL, TAG, WHOLE_TAG)));
        expect_filled("ucp_tag_recv_nbx", in, SMALL, i);
    }
}

static void exchange(enum style style, int count, bool receive_first, bool synchronous) {
    struct operation send, receive;
    ucp_tag_recv_info_t info;
    renew(count);
    prepare(&receive, style, TAG_CALLBACK);
    if (receive_first)
        receive.returned = ucp_tag_recv_nbx(worker, in, BYTES(count), TAG, WHOLE_TAG, &receive.param);
    meet();
    send.returned = (synchronous ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
        endpoints[right], out, BYTES(count), TAG, prepare(&send, style, PLAIN_CALLBACK));
    if (!receive_first) {
        probe(false, &info);
        expect("ucp_tag_probe_nb", info.length == BYTES(count) && info.sender_tag == TAG);
        receive.returned = ucp_tag_recv_nbx(worker, in, BYTES(count), TAG, WHOLE_TAG, &receive.param);
    }
    MUST(complete(&receive));
    MUST(complete(&send));
    expect("the length in the callback", !receive.called_back || receive.length == BYTES(count));
    expect_from_left("ucp_tag_recv_nbx", count);
}

static void exchange_every_size(bool receive_first, bool synchronous) {
    FOR_EACH_STYLE(style)
    for (int i = 0; i < LENGTH(sizes); i++)
        exchange(style, sizes[i], receive_first, synchronous);
}

SCENARIO(expected) { exchange_every_size(true, false); }
SCENARIO(unexpected) { exchange_every_size(false, false); }
SCENARIO(synchronous) { exchange_every_size(true, true); }

SCENARIO(probed_and_removed) {
    FOR_EACH_STYLE(style) {
        struct operation receive;
        ucp_tag_recv_info_t first_info, second_info;
        renew(LARGE);
        ucs_status_ptr_t first = send_ints(out, SMALL, TAG);
        ucs_status_ptr_t second = send_ints(out + SMALL, LARGE - SMALL, TAG);
        ucp_tag_message_h first_message = probe(true, &first_info);
        ucp_tag_message_h second_message = probe(true, &second_info);
        receive.returned = ucp_tag_msg_recv_nbx(worker, in + SMALL, second_info.length, second_message,
                                                prepare(&receive, style, TAG_CALLBACK));
        MUST(complete(&receive));
        MUST(finish(ucp_tag_msg_recv_nbx(worker, in, first_info.length, first_message, &plain)));
        MUST(finish(first));
        MUST(finish(second));
        expect_from_left("ucp_tag_msg_recv_nbx", LARGE);
    }
}

static void ignore_receive(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    (void)request, (void)status, (void)info;
}

SCENARIO(any_tag) {
    for (int i = 0; i < MESSAGES; i++) {
        fill(out, SMALL, i);
        MUST(finish(send_ints(out, SMALL, TAG + i)));
    }
    for (int i = 0; i < MESSAGES; i++) {
        ucp_tag_recv_info_t info;
        void *received =
            ucp_tag_recv_nb(worker, in, BYTES(SMALL), ucp_dt_make_contig(1), 0, CONTROL_TAG, ignore_receive);
        while (ucp_tag_recv_request_test(received, &info) == UCS_INPROGRESS)
            progress();
        ucp_request_free(received);
        expect("the tag", info.sender_tag == TAG + (ucp_tag_t)i);
        expect_filled("ucp_tag_recv_nb", in, SMALL, i);
    }
}

/* The masks take the odd tags first, and each half in the order of sending. */
SCENARIO(masks) {
    for (int i = 0; i < MESSAGES; i++) {
        fill(out, SMALL, i);
        MUST(finish(send_ints(out, SMALL, TAG + i)));
    }
    meet();
    for (int odd = 1; odd >= 0; odd--) {
        for (int i = odd; i < MESSAGES; i += 2) {
            MUST(finish(receive_ints(in, SMALL, odd, CONTROL_TAG | 1)));
            expect_filled("ucp_tag_recv_nbx", in, SMALL, i);
        }
    }
    meet();
}

/* Nothing but the payload tells the senders apart, and the buffer is longer than any message. */
SCENARIO(from_every_rank_with_one_tag) {
    bool seen[MOST_RANKS] = {0};
    fill(out, SMALL, rank);
    out[0] = rank;
    for (int peer = 0; peer < ranks; peer++)
        MUST(finish(ucp_tag_send_nbx(endpoints[peer], out, BYTES(SMALL - rank), TAG, &plain)));
    meet();
    for (int i = 0; i < ranks; i++) {
        blank(in, 2 * SMALL);
        MUST(finish(receive_ints(in, 2 * SMALL, 0, CONTROL_TAG)));
        int sender = in[0] & (MOST_RANKS - 1);
        expect("ucp_tag_recv_nbx", !seen[sender] && in[1] == pattern(sender, 1));
        expect_blank("ucp_tag_recv_nbx", in + SMALL - sender, SMALL);
        seen[sender] = true;
    }
    meet();
}

SCENARIO(many_at_once) {
    enum { MANY = 500 };
    ucs_status_ptr_t sends[MANY], receives[MANY];
    renew(MANY * SMALL);
    for (int i = 0; i < MANY; i++)
        receives[i] = receive_ints(in + i * SMALL, SMALL, TAG, WHOLE_TAG);
    for (int i = 0; i < MANY; i++)
        sends[i] = send_ints(out + i * SMALL, SMALL, TAG);
    for (int i = MANY - 1; i >= 0; i--) {
        MUST(finish(receives[i]));
        MUST(finish(sends[i]));
    }
    expect_from_left("ucp_tag_recv_nbx", MANY * SMALL);
}

SCENARIO(cancelled) {
    FOR_EACH_STYLE(style) {
        struct operation receive;
        meet();
        receive.returned = ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG,
                                            prepare(&receive, style, TAG_CALLBACK));
        ucp_request_cancel(worker, receive.returned);
        expect("ucp_request_cancel", complete(&receive) == UCS_ERR_CANCELED);
        meet();
        pass_on(SMALL);
    }
}

static void exchange_typed(const void *source, size_t send_count, ucp_datatype_t send_type, void *destination,
                           size_t receive_count, ucp_datatype_t receive_type) {
    ucp_request_param_t send = {0}, receive = {0};
    ucs_status_ptr_t sent =
        ucp_tag_send_nbx(endpoints[right], source, send_count, TAG, with_datatype(&send, send_type));
    MUST(finish(ucp_tag_recv_nbx(worker, destination, receive_count, TAG, WHOLE_TAG,
                                 with_datatype(&receive, receive_type))));
    MUST(finish(sent));
}

SCENARIO(elements) {
    renew(SMALL);
    exchange_typed(out, SMALL, ucp_dt_make_contig(4), in, SMALL / 3, ucp_dt_make_contig(12));
    expect_from_left("ucp_tag_recv_nbx", SMALL);
}

SCENARIO(vectors) {
    for (int i = 1; i < LENGTH(sizes); i++) {
        int count = sizes[i];
        ucp_dt_iov_t from[PIECES], to[PIECES];
        cut(from, out, count, 3);
        cut(to, in, count, BYTES(count) / 2);
        renew(count);
        exchange_typed(from, PIECES, ucp_dt_make_iov(), to, PIECES, ucp_dt_make_iov());
        expect_from_left("ucp_tag_recv_nbx", count);
        renew(count);
        exchange_typed(from, PIECES, ucp_dt_make_iov(), in, count, ucp_dt_make_contig(sizeof(int)));
        expect_from_left("ucp_tag_recv_nbx", count);
    }
}

/* A generic datatype whose wire form is the complement of the bytes. Its buffer argument is no address of
 * data. */
struct complemented {
    int *values;
    int count;
};

static void *start_pack(void *unused, const void *buffer, size_t count) {
    (void)unused, (void)count;
    return (void *)buffer;
}

static void *start_unpack(void *unused, void *buffer, size_t count) {
    return start_pack(unused, buffer, count);
}
static size_t packed_size(void *state) { return BYTES(((struct complemented *)state)->count); }
static void end_packing(void *state) { (void)state; }

static void complement(char *to, const char *from, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        to[i] = ~from[i];
}

static size_t pack(void *state, size_t offset, void *to, size_t most) {
    size_t rest = packed_size(state) - offset, bytes = rest < most ? rest : most;
    complement(to, (char *)((struct complemented *)state)->values + offset, bytes);
    return bytes;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t bytes) {
    complement((char *)((struct complemented *)state)->values + offset, from, bytes);
    return UCS_OK;
}

SCENARIO(generic_datatype) {
    static const ucp_generic_dt_ops_t operations = {start_pack, start_unpack, packed_size,
                                                    pack,       unpack,       end_packing};
    ucp_datatype_t type;
    MUST(ucp_dt_create_generic(&operations, NULL, &type));
    for (int i = 1; i < LENGTH(sizes); i++) {
        struct complemented from = {out, sizes[i]}, to = {in, sizes[i]};
        renew(sizes[i]);
        exchange_typed(&from, 1, type, &to, 1, type);
        expect_from_left("ucp_tag_recv_nbx", sizes[i]);
        renew(sizes[i]);
        exchange_typed(&from, 1, type, in, sizes[i], ucp_dt_make_contig(sizeof(int)));
        complement((char *)in, (char *)in, BYTES(sizes[i]));
        expect_from_left("ucp_tag_recv_nbx", sizes[i]);
    }
    ucp_dt_destroy(type);
}

static int legacy_receives;

static void count_receive(void *request, ucs_status_t status, ucp_tag_recv_info_t *info) {
    (void)request;
    expect("the legacy callback", status == UCS_OK && info->sender_tag == TAG);
    legacy_receives++;
}

static void legacy_calls_of(int count) {
    const ucp_datatype_t ints = ucp_dt_make_contig(sizeof(int));
    ucp_tag_recv_info_t info;
    ucp_ep_h to = endpoints[right];

    renew(count);
    void *sent = ucp_tag_send_nb(to, out, count, ints, TAG, ignore_completion);
    void *received = ucp_tag_recv_nb(worker, in, count, ints, TAG, WHOLE_TAG, count_receive);
    while (ucp_tag_recv_request_test(received, &info) == UCS_INPROGRESS)
        progress();
    ucp_request_free(received);
    MUST(finish(sent));
    expect_from_left("ucp_tag_recv_nb", count);

    renew(count);
    sent = ucp_tag_send_sync_nb(to, out, count, ints, TAG, ignore_completion);
    received = ucp_tag_msg_recv_nb(worker, in, count, ints, probe(true, &info), count_receive);
    while (ucp_request_test(received, &info) == UCS_INPROGRESS || !ucp_request_is_completed(sent))
        progress();
    ucp_request_release(received);
    ucp_request_release(sent);
    expect_from_left("ucp_tag_msg_recv_nb", count);

    static _Alignas(64) char own[2][REQUEST_ROOM];
    sent = own[0] + REQUEST_ROOM, received = own[1] + REQUEST_ROOM;
    renew(count);
    MUST(ucp_tag_recv_nbr(worker, in, count, ints, TAG, WHOLE_TAG, received));
    bool sending = ucp_tag_send_nbr(to, out, count, ints, TAG, sent) == UCS_INPROGRESS;
    while (ucp_request_check_status(received) == UCS_INPROGRESS ||
           (sending && ucp_request_check_status(sent) == UCS_INPROGRESS))
        progress();
    expect_from_left("ucp_tag_recv_nbr", count);
}

SCENARIO(legacy_calls) {
    legacy_receives = 0;
    for (int i = 0; i < LENGTH(sizes); i++)
        legacy_calls_of(sizes[i]);
    expect("one legacy callback for each receive", legacy_receives == 2 * LENGTH(sizes));
}

/* Only the receiver's answer says that the source is free again. */
SCENARIO(freed_send) {
    for (int round = 0; round < 3; round++) {
        renew(LARGE);
        ucs_status_ptr_t sent = send_ints(out, LARGE, TAG);
        if (UCS_PTR_IS_PTR(sent))
            ucp_request_free(sent);
        MUST(finish(receive_ints(in, LARGE, TAG, WHOLE_TAG)));
        expect_from_left("ucp_tag_recv_nbx", LARGE);
        meet();
    }
}

/* A chain in which each callback consumes its buffer and posts the next operation. */
static int chain_received, chain_sent;
static void continue_chain(void);

static void free_source(void *request, ucs_status_t status, void *source) {
    MUST(status);
    blank(source, MEDIUM);
    free(source);
    ucp_request_free(request);
    chain_sent++;
}

static void consume(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *unused) {
    (void)info, (void)unused;
    MUST(status);
    expect_filled("ucp_tag_recv_nbx", in, MEDIUM, chain_received);
    blank(in, MEDIUM);
    ucp_request_free(request);
    if (++chain_received < MESSAGES)
        continue_chain();
}

static void continue_chain(void) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                                 .cb.send = free_source,
                                 .user_data = allocate(BYTES(MEDIUM))};
    fill(param.user_data, MEDIUM, chain_received);
    ucp_tag_send_nbx(endpoints[right], param.user_data, BYTES(MEDIUM), TAG + chain_received, &param);
    param.cb.recv = consume;
    ucp_tag_recv_nbx(worker, in, BYTES(MEDIUM), TAG + chain_received, WHOLE_TAG, &param);
}

SCENARIO(calls_from_callbacks) {
    chain_received = chain_sent = 0;
    continue_chain();
    while (chain_received < MESSAGES || chain_sent < MESSAGES)
        progress();
    meet();
}
