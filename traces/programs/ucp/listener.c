/* Endpoints made from a socket address on 127.0.0.1, which name no worker. Rank 0 listens. It needs TCP. */
#include "mapping.h"

#include <arpa/inet.h>

enum { TAG = 9, HERE = 64 };

static ucp_ep_h accepted;

static void accept_request(ucp_conn_request_h request, void *unused) {
    (void)unused;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request};
    MUST(ucp_ep_create(worker, &params, &accepted));
}

static void accept_endpoint(ucp_ep_h endpoint, void *unused) {
    (void)unused;
    accepted = endpoint;
}

static void serve(ucp_listener_params_t params, ucp_ep_h clients[]) {
    struct sockaddr_in any_port = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    params.field_mask |= UCP_LISTENER_PARAM_FIELD_SOCK_ADDR;
    params.sockaddr = (ucs_sock_addr_t){(struct sockaddr *)&any_port, sizeof any_port};
    ucp_listener_h listener;
    MUST(ucp_listener_create(worker, &params, &listener));
    ucp_listener_attr_t bound = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    MUST(ucp_listener_query(listener, &bound));
    for (int client = 1; client < ranks; client++) {
        accepted = NULL;
        tell(client, &bound.sockaddr, sizeof any_port);
        while (!accepted)
            progress();
        clients[client] = accepted;
    }
    ucp_listener_destroy(listener);
}

static ucp_ep_h call_server(void) {
    struct sockaddr_in server;
    hear(0, &server, sizeof server);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                              .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                              .sockaddr = {(struct sockaddr *)&server, sizeof server}};
    ucp_ep_h endpoint;
    MUST(ucp_ep_create(worker, &params, &endpoint));
    return endpoint;
}

static void trade_by_stream(ucp_ep_h endpoint, const void *mine, void *theirs, size_t bytes) {
    ucp_request_param_t param = {0};
    size_t length;
    MUST(finish(ucp_stream_send_nbx(endpoint, mine, bytes, &plain)));
    MUST(finish(ucp_stream_recv_nbx(endpoint, theirs, bytes, &length,
                                    with_flags(&param, UCP_STREAM_RECV_FLAG_WAITALL))));
}

/* Both ends stream a key, put with it, and then say so in a tagged message. */
static void converse(ucp_ep_h endpoint, int peer) {
    char own_key[256] = {0}, peer_key[sizeof own_key];
    void *packed;
    size_t bytes;
    ucp_rkey_h key;
    MUST(ucp_rkey_pack(context, mapping, &packed, &bytes));
    memcpy(own_key, packed, bytes < sizeof own_key ? bytes : sizeof own_key);
    ucp_rkey_buffer_release(packed);
    trade_by_stream(endpoint, own_key, peer_key, sizeof own_key);
    MUST(ucp_ep_rkey_unpack(endpoint, peer_key, &key));

    MUST(finish(ucp_put_nbx(endpoint, out, BYTES(SMALL), remote(peer, HERE * (1 + rank)), key, &plain)));
    MUST(finish(ucp_ep_flush_nbx(endpoint, &plain)));
    MUST(finish(ucp_tag_send_nbx(endpoint, out, BYTES(SMALL), TAG, &plain)));
    MUST(finish(ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain)));
    expect_filled("ucp_tag_recv_nbx", in, SMALL, peer);
    expect_filled("ucp_put_nbx", exposed + HERE * (1 + peer), SMALL, peer);
    ucp_rkey_destroy(key);
}

static void connect_and_converse(ucp_listener_params_t params) {
    ucp_ep_h connections[MOST_RANKS] = {0};
    open_mapping(REGISTERED);
    if (rank == 0)
        serve(params, connections);
    else
        connections[0] = call_server();
    for (int peer = 0; peer < ranks; peer++)
        if (connections[peer])
            converse(connections[peer], peer);
    close_mapping();
    for (int peer = 0; peer < ranks; peer++)
        if (connections[peer])
            finish(ucp_ep_close_nbx(connections[peer], &plain));
}

SCENARIO(server_creates_the_endpoint) {
    connect_and_converse((ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                                 .conn_handler.cb = accept_request});
}

/* With a second worker about, only the listener says which one the new endpoint belongs to. */
SCENARIO(library_creates_the_endpoint) {
    ucp_worker_h idle = create_worker(context, UCS_THREAD_MODE_SINGLE);
    connect_and_converse((ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER,
                                                 .accept_handler.cb = accept_endpoint});
    ucp_worker_destroy(idle);
}
