/* Active messages between tagged ones. Only a barrier outside UCP says that the handler is in place. */
#include "payloads.h"

enum { ID = 5 };

static int arrivals;
static ucs_status_ptr_t fetch;

static ucs_status_t take(void *argument, const void *header, size_t header_bytes, void *data, size_t bytes,
                         const ucp_am_recv_param_t *param) {
    (void)header, (void)header_bytes;
    arrivals++;
    if (!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        return UCS_OK;
    fetch = ucp_am_recv_data_nbx(worker, data, argument, bytes, &plain);
    return UCS_INPROGRESS;
}

static void pass_tagged(void) {
    renew(SMALL);
    if (rank == 0)
        MUST(finish(ucp_tag_send_nbx(endpoints[1], out, BYTES(SMALL), 1, &plain)));
    if (rank == 1) {
        MUST(finish(ucp_tag_recv_nbx(worker, in, BYTES(SMALL), 1, -1, &plain)));
        expect_from_left("ucp_tag_recv_nbx", SMALL);
    }
}

static void pass_active(int count) {
    if (rank == 0)
        MUST(finish(ucp_am_send_nbx(endpoints[1], ID, NULL, 0, out, BYTES(count), &plain)));
    while (rank == 1 && arrivals == 0)
        progress();
    MUST(finish(fetch));
    arrivals = 0;
    fetch = NULL;
    meet();
}

/* Keeps rank 1 waiting in UCP, so that rank 0 runs ahead wherever nothing holds it back. */
static void talk_to_rank_2(void) {
    for (int i = 0; ranks > 2 && rank > 0 && rank < 3 && i < 50; i++) {
        MUST(finish(ucp_tag_send_nbx(endpoints[3 - rank], NULL, 0, 2, &plain)));
        MUST(finish(ucp_tag_recv_nbx(worker, NULL, 0, 2, -1, &plain)));
    }
}

SCENARIO(handler_set_late) {
    pass_tagged();
    talk_to_rank_2();
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                      .id = ID,
                                      .cb = take,
                                      .arg = in};
    MUST(ucp_worker_set_am_recv_handler(worker, &handler));
    meet_outside();
    pass_active(SMALL);
    pass_active(LARGE);
    pass_tagged();
}
