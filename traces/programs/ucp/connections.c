/* Workers and endpoints other than the one of each that the other programs use. */
#include "mapping.h"

#include <pthread.h>
#include <sched.h>

enum { TAG = 3, THREADS = 2, ROUNDS = 200 };

static ucp_ep_h connect_locally(ucp_worker_h from, ucp_worker_h to) {
    ucp_address_t *address;
    size_t bytes;
    MUST(ucp_worker_get_address(to, &address, &bytes));
    ucp_ep_h endpoint = connect_to(from, address);
    ucp_worker_release_address(to, address);
    return endpoint;
}

static void finish_with(ucp_worker_h other, ucs_status_ptr_t returned) {
    while (UCS_PTR_IS_PTR(returned) && ucp_request_check_status(returned) == UCS_INPROGRESS) {
        progress_on(other);
        progress();
    }
    MUST(finish(returned));
}

/* The same tag goes to both workers of this process, and is received in the other order. */
static void talk_to_a_second_worker(ucp_context_h its_context) {
    ucp_worker_h second = create_worker(its_context, UCS_THREAD_MODE_SINGLE);
    ucp_ep_h there = connect_locally(worker, second);
    renew(2 * SMALL);
    finish_with(second, ucp_tag_send_nbx(there, out, BYTES(SMALL), TAG, &plain));
    finish_with(second, ucp_tag_send_nbx(endpoints[rank], out + SMALL, BYTES(SMALL), TAG, &plain));
    finish_with(second, ucp_tag_recv_nbx(worker, in + SMALL, BYTES(SMALL), TAG, WHOLE_TAG, &plain));
    finish_with(second, ucp_tag_recv_nbx(second, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain));
    expect_filled("ucp_tag_recv_nbx", in, 2 * SMALL, rank);
    finish_with(second, ucp_ep_close_nbx(there, &plain));
    ucp_worker_destroy(second);
}

SCENARIO(two_workers) {
    for (int again = 0; again < 2; again++)
        talk_to_a_second_worker(context);
}

SCENARIO(two_contexts) {
    ucp_context_h second = create_context();
    talk_to_a_second_worker(second);
    ucp_cleanup(second);
}

static ucs_status_t keep_reply_endpoint(void *kept, const void *header, size_t header_bytes, void *data,
                                        size_t bytes, const ucp_am_recv_param_t *param) {
    (void)header, (void)header_bytes, (void)data, (void)bytes;
    *(ucp_ep_h *)kept = param->reply_ep;
    return UCS_OK;
}

/* Each worker's reply endpoint may get the address of the last one's, which led elsewhere. */
SCENARIO(replies_from_short_lived_workers) {
    for (int again = 0; again < 3; again++) {
        ucp_worker_h client = create_worker(context, UCS_THREAD_MODE_SINGLE),
                     server = create_worker(context, UCS_THREAD_MODE_SINGLE);
        ucp_ep_h there = connect_locally(client, server), back = NULL;
        ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                        UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                        UCP_AM_HANDLER_PARAM_FIELD_ARG,
                                          .cb = keep_reply_endpoint,
                                          .arg = &back};
        MUST(ucp_worker_set_am_recv_handler(server, &handler));
        renew(SMALL);
        void *asked = ucp_am_send_nbx(there, 0, NULL, 0, out, BYTES(1),
                                      with_flags(&(ucp_request_param_t){0}, UCP_AM_SEND_FLAG_REPLY));
        while (!back)
            progress_on(client), progress_on(server);
        void *answered = ucp_tag_send_nbx(back, out, BYTES(SMALL), TAG, &plain);
        void *received = ucp_tag_recv_nbx(client, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain);
        while (UCS_PTR_IS_PTR(received) && ucp_request_check_status(received) == UCS_INPROGRESS)
            progress_on(client), progress_on(server);
        MUST(finish_on(client, asked));
        MUST(finish_on(server, answered));
        MUST(finish_on(client, received));
        expect_filled("ucp_tag_recv_nbx", in, SMALL, rank);
        ucp_worker_destroy(client);
        ucp_worker_destroy(server);
    }
}

static ucp_ep_h second_endpoint_to_the_right(void) {
    ucp_address_t *own;
    size_t bytes;
    char theirs[LONGEST_NOTE];
    MUST(ucp_worker_get_address(worker, &own, &bytes));
    tell(left, own, bytes);
    ucp_worker_release_address(worker, own);
    hear(right, theirs, sizeof theirs);
    return connect_to(worker, theirs);
}

/* Messages on different endpoints may overtake one another. */
SCENARIO(two_endpoints_to_one_peer) {
    ucp_ep_h second = second_endpoint_to_the_right();
    renew(2 * SMALL);
    ucs_status_ptr_t slow = ucp_tag_send_nbx(second, out, BYTES(SMALL), TAG, &plain);
    MUST(finish(ucp_tag_send_nbx(endpoints[right], out + SMALL, BYTES(SMALL), TAG, &plain)));
    for (int i = 0; i < 2; i++) {
        int message[SMALL];
        MUST(finish(ucp_tag_recv_nbx(worker, message, sizeof message, TAG, WHOLE_TAG, &plain)));
        memcpy(in + (message[0] == pattern(left, 0) ? 0 : SMALL), message, sizeof message);
    }
    MUST(finish(slow));
    expect_from_left("ucp_tag_recv_nbx", 2 * SMALL);
    meet();
    MUST(finish(ucp_ep_close_nbx(second, &plain)));
    meet();
}

/* Closing an endpoint completes its puts. Each new endpoint may get the address of the last. */
MAPPED_SCENARIO(completed_by_closing) {
    enum { BY_CLOSE_NBX, BY_CLOSE_NB, BY_DISCONNECT, BY_DESTROY, WAYS };
    void *packed;
    size_t bytes;
    MUST(ucp_rkey_pack(context, mapping, &packed, &bytes));
    for (int way = 0; way < WAYS; way++) {
        ucp_ep_h brief = second_endpoint_to_the_right();
        char theirs[LONGEST_NOTE];
        ucp_rkey_h key;
        tell(left, packed, bytes);
        hear(right, theirs, sizeof theirs);
        MUST(ucp_ep_rkey_unpack(brief, theirs, &key));
        renew(SMALL);
        MUST(finish(ucp_put_nbx(brief, out, BYTES(SMALL), remote(right, 0), key, &plain)));
        ucp_rkey_destroy(key);
        if (way == BY_DESTROY)
            ucp_ep_destroy(brief);
        else
            MUST(finish(way == BY_CLOSE_NBX  ? ucp_ep_close_nbx(brief, &plain)
                        : way == BY_CLOSE_NB ? ucp_ep_close_nb(brief, UCP_EP_CLOSE_MODE_FLUSH)
                                             : ucp_disconnect_nb(brief)));
        meet();
        expect_filled("ucp_put_nbx", exposed, SMALL, left);
        meet();
    }
    ucp_rkey_buffer_release(packed);
}

struct talker {
    pthread_t thread;
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    int number;
};

static int length_of(int key) { return SMALL - key % 7; }

/* Threads that share a worker take each other's messages, so the first int names the rest and its length. */
static void *talk(void *argument) {
    struct talker *talker = argument;
    for (int round = 0; round < ROUNDS; round++) {
        int key = talker->number * ROUNDS + round, sent[SMALL] = {key}, received[SMALL];
        fill(sent + 1, SMALL - 1, key);
        MUST(finish_on(talker->worker,
                       ucp_tag_send_nbx(talker->endpoint, sent, BYTES(length_of(key)), key, &plain)));
        progress_on(talker->worker);
        MUST(finish_on(talker->worker,
                       ucp_tag_recv_nbx(talker->worker, received, sizeof received, 0, 0, &plain)));
        expect_filled("ucp_tag_recv_nbx", received + 1, length_of(received[0]) - 1, received[0]);
    }
    return NULL;
}

static void run_threads(int workers, ucs_thread_mode_t mode) {
    struct talker talkers[THREADS];
    int partner = (rank ^ 1) < ranks ? rank ^ 1 : rank;
    for (int i = 0; i < workers; i++) {
        talkers[i].worker = create_worker(context, mode);
        talkers[i].endpoint = connect_workers(talkers[i].worker, partner);
    }
    for (int i = 0; i < THREADS; i++) {
        talkers[i] = (struct talker){
            .worker = talkers[i % workers].worker, .endpoint = talkers[i % workers].endpoint, .number = i};
        pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(talkers[i].thread, NULL);
    meet();
    for (int i = 0; i < workers; i++)
        ucp_worker_destroy(talkers[i].worker);
}

SCENARIO(a_worker_for_each_thread) { run_threads(THREADS, UCS_THREAD_MODE_SERIALIZED); }
SCENARIO(threads_share_a_worker) { run_threads(1, UCS_THREAD_MODE_MULTI); }

static _Atomic int callbacks_left;

static void *run_callbacks(void *shared) {
    while (callbacks_left > 0)
        progress_on(shared);
    return NULL;
}

static void reuse_source(void *request, ucs_status_t status, void *buffer) {
    MUST(status);
    blank(buffer, SMALL);
    ucp_request_free(request);
    callbacks_left--;
}

static void reuse_destination(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                              void *buffer) {
    (void)info;
    reuse_source(request, status, buffer);
}

/* A callback may run in the other thread before the call that created its request has returned. */
SCENARIO(a_progress_thread) {
    ucp_worker_h shared = create_worker(context, UCS_THREAD_MODE_MULTI);
    ucp_ep_h endpoint = connect_workers(shared, (rank ^ 1) < ranks ? rank ^ 1 : rank);
    const uint32_t mask =
        UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    const ucp_request_param_t sending = {.op_attr_mask = mask, .cb.send = reuse_source, .user_data = out},
                              receiving = {
                                  .op_attr_mask = mask, .cb.recv = reuse_destination, .user_data = in};
    pthread_t thread;
    callbacks_left = 2 * ROUNDS;
    pthread_create(&thread, NULL, run_callbacks, shared);
    for (int round = 0; round < ROUNDS; round++) {
        fill(out, SMALL, round);
        ucp_tag_recv_nbx(shared, in, BYTES(SMALL), round, WHOLE_TAG, &receiving);
        ucp_tag_send_sync_nbx(endpoint, out, BYTES(SMALL), round, &sending);
        while (callbacks_left > 2 * (ROUNDS - 1 - round))
            sched_yield();
    }
    pthread_join(thread, NULL);
    MUST(finish_on(shared, ucp_worker_flush_nbx(shared, &plain)));
    meet();
    ucp_worker_destroy(shared);
}
