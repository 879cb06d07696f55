/* Active messages. Every rank sends to its right and receives from its left. */
#include "payloads.h"

enum { ID = 5, ANSWER_ID = 6, HEADER_INTS = 4, HEADER_KEY = 100 };

/* What the handler was last given. */
static struct {
    int calls;
    int header[HEADER_INTS];
    size_t header_bytes, bytes;
    void *held;
    ucs_status_ptr_t receive;
} arrival;

static void handle(unsigned id, ucp_am_recv_callback_t handler, uint32_t flags) {
    ucp_am_handler_param_t param = {.field_mask =
                                        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                                        UCP_AM_HANDLER_PARAM_FIELD_FLAGS | UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                    .id = id,
                                    .cb = handler,
                                    .flags = flags,
                                    .arg = &arrival};
    MUST(ucp_worker_set_am_recv_handler(worker, &param));
}

#define HANDLER(name)                                                                                        \
    static ucs_status_t name(void *argument, const void *header, size_t header_bytes, void *data,            \
                             size_t bytes, __attribute__((unused)) const ucp_am_recv_param_t *param)

HANDLER(drop) {
    (void)data;
    expect("the handler's argument", argument == &arrival);
    if (header_bytes)
        memcpy(arrival.header, header, header_bytes);
    arrival.header_bytes = header_bytes;
    arrival.bytes = bytes;
    arrival.calls++;
    return UCS_OK;
}

HANDLER(take) {
    drop(argument, header, header_bytes, data, bytes, param);
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        arrival.receive = ucp_am_recv_data_nbx(worker, data, in, bytes, &plain);
        return UCS_INPROGRESS;
    }
    if (bytes)
        memcpy(in, data, bytes);
    return UCS_OK;
}

HANDLER(hold) {
    drop(argument, header, header_bytes, data, bytes, param);
    arrival.held = data;
    return UCS_INPROGRESS;
}

HANDLER(answer) {
    drop(argument, header, header_bytes, data, bytes, param);
    expect("an endpoint to reply on", param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
    static int echo[SMALL];
    memcpy(echo, data, sizeof echo);
    ucs_status_ptr_t sent = ucp_am_send_nbx(param->reply_ep, ANSWER_ID, NULL, 0, echo, sizeof echo, &plain);
    if (UCS_PTR_IS_PTR(sent))
        ucp_request_free(sent);
    return UCS_OK;
}

static int header[HEADER_INTS];

static void begin(int count) {
    renew(count);
    fill(header, HEADER_INTS, HEADER_KEY + rank);
    memset(&arrival, 0, sizeof arrival);
    meet();
}

static void await_arrivals(int calls) {
    while (arrival.calls < calls)
        progress();
    MUST(finish(arrival.receive));
}

static void post(struct operation *send, enum style style, int count, uint32_t flags) {
    send->returned = ucp_am_send_nbx(endpoints[right], ID, header, sizeof header, out, BYTES(count),
                                     with_flags(prepare(send, style, PLAIN_CALLBACK), flags));
}

static void end(struct operation *send, int count) {
    MUST(complete(send));
    meet();
    expect("one call of the handler", arrival.calls == 1 && arrival.bytes == BYTES(count));
    expect_filled("the header", arrival.header, HEADER_INTS, HEADER_KEY + left);
    expect_from_left("ucp_am_send_nbx", count);
}

static void pass_on(enum style style, int count, uint32_t flags) {
    struct operation send;
    handle(ID, take, UCP_AM_FLAG_WHOLE_MSG);
    begin(count);
    post(&send, style, count, flags);
    await_arrivals(1);
    end(&send, count);
}

SCENARIO(one_eager_message) { pass_on(BY_TEST, SMALL, UCP_AM_SEND_FLAG_EAGER); }
SCENARIO(one_rendezvous) { pass_on(BY_TEST, MEDIUM, UCP_AM_SEND_FLAG_RNDV); }

SCENARIO(every_size_and_protocol) {
    FOR_EACH_STYLE(style)
    for (int i = 0; i < LENGTH(sizes); i++) {
        pass_on(style, sizes[i], UCP_AM_SEND_FLAG_EAGER);
        pass_on(style, sizes[i], 0);
    }
}

SCENARIO(rendezvous_received_later) {
    handle(ID, hold, UCP_AM_FLAG_WHOLE_MSG);
    FOR_EACH_STYLE(style) {
        struct operation send, receive;
        ucp_dt_iov_t to[PIECES];
        cut(to, in, LARGE, 10);
        begin(LARGE);
        post(&send, style, LARGE, UCP_AM_SEND_FLAG_RNDV);
        await_arrivals(1);
        receive.returned =
            ucp_am_recv_data_nbx(worker, arrival.held, to, PIECES,
                                 with_datatype(prepare(&receive, style, LENGTH_CALLBACK), ucp_dt_make_iov()));
        MUST(complete(&receive));
        end(&send, LARGE);
    }
}

SCENARIO(eager_data_held) {
    handle(ID, hold, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
    for (int by_receive = 0; by_receive < 2; by_receive++) {
        struct operation send;
        begin(SMALL);
        post(&send, BY_TEST, SMALL, UCP_AM_SEND_FLAG_EAGER);
        await_arrivals(1);
        if (by_receive) {
            MUST(finish(ucp_am_recv_data_nbx(worker, arrival.held, in, BYTES(SMALL), &plain)));
        } else {
            memcpy(in, arrival.held, BYTES(SMALL));
            blank(arrival.held, SMALL);
            ucp_am_data_release(worker, arrival.held);
        }
        end(&send, SMALL);
    }
}

/* A handler may decline a rendezvous, whose data then never moves. */
SCENARIO(rendezvous_declined) {
    struct operation send;
    handle(ID, drop, UCP_AM_FLAG_WHOLE_MSG);
    begin(LARGE);
    post(&send, BY_TEST, LARGE, UCP_AM_SEND_FLAG_RNDV);
    await_arrivals(1);
    MUST(complete(&send));
    pass_on(BY_TEST, LARGE, UCP_AM_SEND_FLAG_RNDV);
}

SCENARIO(answered_from_the_handler) {
    struct operation send;
    handle(ID, answer, UCP_AM_FLAG_WHOLE_MSG);
    handle(ANSWER_ID, take, UCP_AM_FLAG_WHOLE_MSG);
    for (int round = 0; round < 3; round++) {
        begin(SMALL);
        post(&send, BY_TEST, SMALL, UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER);
        await_arrivals(2);
        MUST(complete(&send));
        expect_filled("the answer", in, SMALL, rank);
    }
}

SCENARIO(vector_without_a_header) {
    ucp_request_param_t param = {0};
    ucp_dt_iov_t from[PIECES];
    handle(ID, take, UCP_AM_FLAG_WHOLE_MSG);
    cut(from, out, MEDIUM, 7);
    begin(MEDIUM);
    ucs_status_ptr_t sent = ucp_am_send_nbx(endpoints[right], ID, NULL, 0, from, PIECES,
                                            with_datatype(&param, ucp_dt_make_iov()));
    await_arrivals(1);
    MUST(finish(sent));
    expect("no header", arrival.header_bytes == 0);
    expect_from_left("ucp_am_send_nbx", MEDIUM);
}

/* The header says where the data belongs, since messages of several ranks and sizes arrive in any order. */
HANDLER(file_by_header) {
    drop(argument, header, header_bytes, data, bytes, param);
    expect_filled("ucp_am_send_nbx", data, bytes / sizeof(int), arrival.header[0]);
    return UCS_OK;
}

SCENARIO(from_every_rank) {
    enum { EACH = 6 };
    handle(ID, file_by_header, UCP_AM_FLAG_WHOLE_MSG);
    begin(0);
    for (int i = 0; i < EACH * ranks; i++) {
        ucp_request_param_t param = {0};
        int key = rank * EACH + i / ranks, count = i / ranks % 2 ? SMALL : MEDIUM;
        fill(out, count, key);
        MUST(finish(ucp_am_send_nbx(endpoints[i % ranks], ID, &key, sizeof key, out, BYTES(count),
                                    with_flags(&param, UCP_AM_SEND_FLAG_EAGER))));
    }
    await_arrivals(EACH * ranks);
}

static ucs_status_t take_legacy(void *argument, void *data, size_t bytes, ucp_ep_h reply, unsigned flags) {
    (void)reply, (void)flags;
    return take(argument, NULL, 0, data, bytes, &(ucp_am_recv_param_t){0});
}

SCENARIO(legacy_calls) {
    enum { LEGACY_ID = 9 };
    MUST(ucp_worker_set_am_handler(worker, LEGACY_ID, take_legacy, &arrival, UCP_AM_FLAG_WHOLE_MSG));
    for (int i = 0; i < LENGTH(sizes); i++) {
        begin(sizes[i]);
        MUST(finish(ucp_am_send_nb(endpoints[right], LEGACY_ID, out, sizes[i],
                                   ucp_dt_make_contig(sizeof(int)), ignore_completion, 0)));
        await_arrivals(1);
        expect_from_left("ucp_am_send_nb", sizes[i]);
    }
}
