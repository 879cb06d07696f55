/* Requests and replies. Rank 0 serves the others on a worker of its own, from which it connects to nobody, so
 * that it reaches its clients only by the endpoints that its handler is given. */
#include "payloads.h"

enum { REQUEST_ID = 1, REPLY_ID = 2, TAG = 3, MOST_REQUESTS = 16 };

static ucp_worker_h own;
static ucp_ep_h server, askers[MOST_REQUESTS];
static int arrivals;

static ucs_status_t take(void *argument, const void *header, size_t header_bytes, void *data, size_t bytes,
                         const ucp_am_recv_param_t *param) {
    (void)header, (void)header_bytes, (void)data, (void)bytes;
    askers[arrivals++] = param->reply_ep;
    if (rank == 0 && *(int *)argument) {
        ucs_status_ptr_t sent = ucp_am_send_nbx(param->reply_ep, REPLY_ID, NULL, 0, out, BYTES(1), &plain);
        if (UCS_PTR_IS_PTR(sent))
            ucp_request_free(sent);
    }
    return UCS_OK;
}

static void begin(int replies_in_handler) {
    static int argument;
    argument = replies_in_handler;
    arrivals = 0;
    own = create_worker(context, UCS_THREAD_MODE_SINGLE);
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .id = rank == 0 ? REQUEST_ID : REPLY_ID,
                                      .cb = take,
                                      .arg = &argument};
    MUST(ucp_worker_set_am_recv_handler(own, &handler));
    renew(SMALL);
    if (rank == 0) {
        ucp_address_t *address;
        size_t bytes;
        MUST(ucp_worker_get_address(own, &address, &bytes));
        for (int client = 1; client < ranks; client++)
            tell(client, address, bytes);
        ucp_worker_release_address(own, address);
    } else {
        char address[LONGEST_NOTE];
        hear(0, address, sizeof address);
        server = connect_to(own, address);
    }
}

/* The clients' requests cannot be told apart by their bytes. */
static void ask(void) {
    MUST(finish_on(own, ucp_am_send_nbx(server, REQUEST_ID, NULL, 0, NULL, 0,
                                        with_flags(&(ucp_request_param_t){0}, UCP_AM_SEND_FLAG_REPLY))));
}

static void await_arrivals(int count) {
    while (arrivals < count)
        progress_on(own);
}

static void end(void) {
    meet_outside();
    ucp_worker_destroy(own);
}

/* Each client asks as often as its rank says, so a reply to the wrong one leaves another waiting. */
static int requests_in_all(void) { return ranks * (ranks - 1) / 2; }

SCENARIO(replied_in_the_handler) {
    begin(1);
    for (int i = 0; i < rank; i++) {
        ask();
        await_arrivals(i + 1);
    }
    if (rank == 0) {
        await_arrivals(requests_in_all());
        MUST(finish_on(own, ucp_worker_flush_nbx(own, &plain)));
    }
    end();
}

SCENARIO(replied_later_with_a_tag) {
    begin(0);
    for (int i = 0; i < rank; i++) {
        ask();
        MUST(finish_on(own, ucp_tag_recv_nbx(own, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain)));
        expect_filled("ucp_tag_recv_nbx", in, SMALL, 0);
    }
    for (int i = 0; rank == 0 && i < requests_in_all(); i++) {
        await_arrivals(i + 1);
        MUST(finish_on(own, ucp_tag_send_nbx(askers[i], out, BYTES(SMALL), TAG, &plain)));
    }
    end();
}
