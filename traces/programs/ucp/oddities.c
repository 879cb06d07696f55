/* Correct programs that leave work undone, get refusals, or run their own code inside the library's calls. */
#include "mapping.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { TAG = 0x50, UNREAD_TAG, ID = 2, HERE = 64 };

static void send_ints(const int *values, int count, ucp_tag_t tag) {
    MUST(finish(ucp_tag_send_nbx(endpoints[right], values, BYTES(count), tag, &plain)));
}

static void pass_on(void) {
    renew(SMALL);
    send_ints(out, SMALL, TAG);
    MUST(finish(ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain)));
    expect_from_left("ucp_tag_recv_nbx", SMALL);
}

SCENARIO(never_received) {
    renew(SMALL);
    send_ints(out, SMALL, UNREAD_TAG);
    MUST(finish(ucp_stream_send_nbx(endpoints[right], out, BYTES(SMALL), &plain)));
    pass_on();
}

SCENARIO(never_sent) {
    ucp_worker_h idle = create_worker(context, UCS_THREAD_MODE_SINGLE);
    for (int i = 0; i < 3; i++)
        ucp_request_free(ucp_tag_recv_nbx(idle, in + i * SMALL, BYTES(SMALL), TAG, WHOLE_TAG, &plain));
    ucp_worker_destroy(idle);
    pass_on();
}

/* The freed receive still takes the first message. */
SCENARIO(freed_receive) {
    meet();
    renew(2 * SMALL);
    ucp_request_free(ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain));
    meet();
    send_ints(out, SMALL, TAG);
    send_ints(out + SMALL, SMALL, TAG);
    MUST(finish(ucp_tag_recv_nbx(worker, in + SMALL, BYTES(SMALL), TAG, WHOLE_TAG, &plain)));
    expect_from_left("ucp_tag_recv_nbx", 2 * SMALL);
    pass_on();
}

SCENARIO(cancelled_too_late) {
    meet();
    renew(SMALL);
    void *received = ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain);
    meet();
    send_ints(out, SMALL, TAG);
    notify(right);
    await(left);
    ucp_request_cancel(worker, received);
    MUST(finish(received));
    expect_from_left("ucp_tag_recv_nbx", SMALL);
}

/* "At once or not at all" is answered by an error. */
SCENARIO(not_possible_at_once) {
    const ucp_request_param_t at_once = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    renew(LARGE);
    expect("ucp_tag_send_nbx", finish(ucp_tag_send_nbx(endpoints[right], out, BYTES(LARGE), TAG, &at_once)) ==
                                   UCS_ERR_NO_RESOURCE);
    pass_on();
}

/* The callback writes on both sides of the buffer, inside the call that fills it. */
static _Alignas(256) struct { int length, values[SMALL], calls; } envelope;

static void stamp(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *unused) {
    (void)request, (void)status, (void)unused;
    envelope.length = info->length;
    envelope.calls++;
}

SCENARIO(callback_writes_beside_the_buffer) {
    const ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL, .cb.recv = stamp};
    for (int early = 0; early < 2; early++) {
        renew(SMALL);
        send_ints(out, SMALL, TAG);
        if (early)
            meet();
        MUST(finish(ucp_tag_recv_nbx(worker, envelope.values, BYTES(SMALL), TAG, WHOLE_TAG, &param)));
        expect_filled("ucp_tag_recv_nbx", envelope.values, SMALL, left);
    }
}

/* The callback of one receive changes the data of another, which it has tested. */
static void *other_receive;

static void consume_the_other(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                              void *unused) {
    (void)request, (void)status, (void)info, (void)unused;
    MUST(ucp_request_check_status(other_receive));
    expect_filled("ucp_tag_recv_nbx", in, SMALL, left);
    blank(in, SMALL);
}

SCENARIO(tested_inside_a_callback) {
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                       .cb.recv = consume_the_other};
    meet();
    renew(SMALL);
    other_receive = ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain);
    void *second = ucp_tag_recv_nbx(worker, NULL, 0, TAG, WHOLE_TAG, &param);
    meet();
    send_ints(out, SMALL, TAG);
    send_ints(NULL, 0, TAG);
    MUST(finish(second));
    ucp_request_free(other_receive);
}

static int handled;

static ucs_status_t wipe(void *unused, const void *header, size_t header_bytes, void *data, size_t bytes,
                         const ucp_am_recv_param_t *param) {
    (void)unused, (void)header, (void)header_bytes, (void)data, (void)bytes, (void)param;
    expect_filled("ucp_put_nbx", exposed + HERE, SMALL, left);
    fill(exposed + HERE - 1, SMALL + 2, ranks);
    handled++;
    return UCS_OK;
}

/* The put lands and is overwritten within one call of the owner's. */
MAPPED_SCENARIO(handler_consumes_a_put) {
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB, .id = ID, .cb = wipe};
    MUST(ucp_worker_set_am_recv_handler(worker, &handler));
    handled = 0;
    meet();
    put(out, SMALL, right, HERE);
    flush_endpoint(right);
    MUST(finish(ucp_am_send_nbx(endpoints[right], ID, NULL, 0, NULL, 0, &plain)));
    while (!handled)
        progress();
}

MAPPED_SCENARIO(mapped_again_from_the_same_start) {
    MUST(ucp_mem_unmap(context, map(exposed, BYTES(SMALL))));
    meet();
    put(out, SMALL, right, LARGE);
    settle();
    expect_filled("ucp_put_nbx", exposed + LARGE, SMALL, left);
}

/* The longer mapping is made before the shorter one is given up. */
SCENARIO(mapping_grows) {
    static int memory[2 * SMALL];
    ucp_mem_h shorter = map(memory, BYTES(SMALL));
    mapping = map(exposed = memory, sizeof memory);
    MUST(ucp_mem_unmap(context, shorter));
    renew(SMALL);
    trade_keys();
    meet();
    put(out, SMALL, right, SMALL);
    settle();
    expect_filled("ucp_put_nbx", exposed + SMALL, SMALL, left);
    close_mapping();
}

MAPPED_SCENARIO(operand_and_reply_in_mapped_memory) {
    enum { CELL = HERE, OPERAND, REPLY };
    exposed[OPERAND] = out[0];
    exposed[REPLY] = 0;
    meet();
    MUST(atomic(UCP_ATOMIC_OP_ADD, exposed + OPERAND, exposed + REPLY, sizeof(int), right,
                remote(right, CELL)));
    settle();
    expect("ucp_atomic_op_nbx", exposed[REPLY] == BLANK && exposed[CELL] == BLANK + pattern(left, 0));
    expect("ucp_atomic_op_nbx", fetch(UCP_ATOMIC_OP_ADD, 0, right, REPLY) == BLANK);
}

MAPPED_SCENARIO(registered_message_buffers) {
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH, .memh = mapping};
    fill(exposed, MEDIUM, rank);
    void *sent = ucp_tag_send_nbx(endpoints[right], exposed, BYTES(MEDIUM), TAG, &param);
    MUST(finish(ucp_tag_recv_nbx(worker, exposed + MEDIUM, BYTES(MEDIUM), TAG, WHOLE_TAG, &param)));
    MUST(finish(sent));
    expect_filled("ucp_tag_recv_nbx", exposed + MEDIUM, MEDIUM, left);
}

/* Nobody accesses the memory once it cannot be read. */
SCENARIO(mapping_outlives_its_memory) {
    void *memory = mmap(NULL, BYTES(LARGE), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fill(memory, LARGE, rank);
    ucp_mem_h handle = map(memory, BYTES(LARGE));
    pass_on();
    mprotect(memory, BYTES(LARGE), PROT_NONE);
    pass_on();
    munmap(memory, BYTES(LARGE));
    pass_on();
    MUST(ucp_mem_unmap(context, handle));
}

/* It must come last. */
SCENARIO(exit_without_cleaning_up) {
    pass_on();
    meet_outside();
    printf("RIGHT rank %d\n", rank);
    wait_for_other_ranks();
    exit(0);
}
