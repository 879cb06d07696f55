/* Contexts, workers and endpoints. The recorder notes workers' identities and sockets' addresses, from
 * which the checker later works out where each endpoint leads. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

#include "../job.h"
#include "../manifest.h"
#include "../map.h"
#include "ucp.h"

enum { SOCKET_QUERIES = 1024 };

static struct map workers, endpoints, identities, keys;
/* A listener with a legacy accept handler gives the program endpoints that no call created. They are known
 * to be this worker's if no other worker has had such a listener. */
static struct worker *accepting_worker;
static bool several_workers_accept;

struct worker *ucp_worker(word handle) {
    return map_get(&workers, handle);
}

static uint64_t identity_of(word address) {
    struct ucp_address_attributes attributes = {.mask = UCP_ADDRESS_HAS_IDENTITY};
    return (int8_t)UCP_CALL(worker_address_query, address, (word)&attributes) == UCS_OK ? attributes.identity
                                                                                        : 0;
}

uint64_t ucp_worker_identity(word handle) {
    struct ucp_worker_attributes attributes = {.mask = UCP_WORKER_HAS_ADDRESS};
    if ((int8_t)UCP_CALL(worker_query, handle, (word)&attributes) != UCS_OK)
        return 0;
    uint64_t identity = identity_of(attributes.address);
    UCP_CALL(worker_release_address, handle, attributes.address);
    return identity;
}

static int64_t define(enum operation_id what, int64_t worker, uint64_t identity) {
    struct event definition = {.operation = what,
                               .field = {[FIELD_HANDLE] = event_new_handle(), [FIELD_OBJECT] = worker}};
    event_add(&definition, ROLE_IDENTITY, identity);
    event_define(&definition);
    return definition.field[FIELD_HANDLE];
}

static int64_t add_worker(word handle, uint64_t identity, bool nested) {
    struct worker *worker = recorder_allocate(1, sizeof *worker);
    *worker = (struct worker){
        .id = define(OPERATION_verbatim_worker, 0, identity), .identity = identity, .nested = nested};
    map_put(&workers, handle, worker);
    map_put(&identities, identity, worker);
    journal_note("ucp", "worker %ld %ld", worker->id, (int64_t)identity);
    return worker->id;
}

void ucp_forget_endpoint(word handle) { free(map_remove(&endpoints, handle)); }

static struct endpoint *add_endpoint(word handle, struct worker *worker, uint64_t peer) {
    struct endpoint *endpoint = recorder_allocate(1, sizeof *endpoint);
    *endpoint = (struct endpoint){define(OPERATION_verbatim_endpoint, worker->id, peer), worker,
                                  peer ? 0 : SOCKET_QUERIES, peer && map_get(&identities, peer)};
    ucp_forget_endpoint(handle);
    map_put(&endpoints, handle, endpoint);
    return endpoint;
}

static bool name_socket(const struct sockaddr_storage *address, char *name, size_t size) {
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;
    char host[INET6_ADDRSTRLEN];
    return inet_ntop(address->ss_family,
                     address->ss_family == AF_INET ? (const void *)&four->sin_addr : &six->sin6_addr, host,
                     sizeof host) &&
           snprintf(name, size, "%s/%d", host, ntohs(four->sin_port)) > 0;
}

static void note_sockets(struct endpoint *endpoint, word handle) {
    struct ucp_endpoint_attributes attributes = {.mask = UCP_ENDPOINT_HAS_SOCKETS};
    char local[80], remote[80];
    endpoint->queries_left--;
    if ((int8_t)UCP_CALL(ep_query, handle, (word)&attributes) != UCS_OK ||
        !name_socket(&attributes.local, local, sizeof local) ||
        !name_socket(&attributes.remote, remote, sizeof remote))
        return;
    endpoint->queries_left = 0;
    journal_note("ucp", "socket %ld %ld %s %s", endpoint->id, endpoint->worker->id, local, remote);
    /* The program's listener and error handler run inside the library's calls, and may write any memory. */
    recorder.hidden_writers |= !endpoint->worker->nested;
}

struct endpoint *ucp_endpoint(word handle, struct worker *of) {
    struct endpoint *endpoint = map_get(&endpoints, handle);
    /* A worker takes its endpoints with it, and the library gives their addresses to new ones. */
    if (endpoint && endpoint->worker->is_destroyed)
        endpoint = NULL;
    if (!endpoint && of) {
        if (!of->was_handed_endpoint)
            journal_note("ucp", "handed %ld", of->id);
        of->was_handed_endpoint = true;
        endpoint = add_endpoint(handle, of, 0);
    }
    if (endpoint && endpoint->queries_left > 0)
        note_sockets(endpoint, handle);
    return endpoint;
}

bool ucp_find_subject(struct call *call) {
    struct ucp_call *layer_call = ucp_call_of(call);
    enum kind kind = call->operation->kind;
    if (kind == KIND_WAIT || kind == KIND_CANCEL || kind == KIND_FREE_REQUEST) {
        call->transfer = ucp_request(call_argument(call, ROLE_REQUEST));
        call->nested |= call->transfer && call->transfer->nested;
        return call->transfer;
    }
    if (call_takes(call, ROLE_ENDPOINT)) {
        struct worker *likely = call->nested || several_workers_accept ? NULL : accepting_worker;
        layer_call->endpoint = ucp_endpoint(call_argument(call, ROLE_ENDPOINT), likely);
        layer_call->worker = layer_call->endpoint ? layer_call->endpoint->worker : NULL;
    } else if (call_takes(call, ROLE_WORKER)) {
        layer_call->worker = ucp_worker(call_argument(call, ROLE_WORKER));
    } else {
        return kind == KIND_INIT || call->nested || job_runs(LAYER_UCP);
    }
    if (!layer_call->worker)
        return false;
    call->event.field[FIELD_OBJECT] =
        layer_call->endpoint ? layer_call->endpoint->id : layer_call->worker->id;
    call->nested |= layer_call->worker->nested;
    return !call->nested || kind != KIND_PROGRESS;
}

static void context_describe(struct call *call) {
    const struct ucp_context_parameters *parameters = (const void *)call_argument(call, ROLE_PARAMETERS);
    if (parameters)
        event_add(&call->event, ROLE_OPTIONS, parameters->features);
    call->may_observe_any_window = !parameters;
}

static void context_exit(struct call *call) {
    if (call->operation->kind != KIND_INIT || call->result != UCS_OK)
        return;
    job_join(LAYER_UCP);
    manifest_describe_software();
}

const struct handler ucp_context_handler = {.describe = context_describe, .exit = context_exit};

static void open_exit(struct call *call) {
    struct ucp_call *layer_call = ucp_call_of(call);
    if (call->result != UCS_OK || call->operation->variant == VARIANT_HANDLER)
        return;
    word handle = *(const word *)call_argument(call, ROLE_HANDLE);
    const struct ucp_endpoint_parameters *parameters = (const void *)call_argument(call, ROLE_PARAMETERS);
    if (call->operation->variant == VARIANT_WORKER) {
        call->event.field[FIELD_HANDLE] = add_worker(handle, layer_call->identity, call->nested);
    } else if (call->operation->variant == VARIANT_ENDPOINT) {
        add_endpoint(handle, layer_call->worker,
                     parameters->mask & UCP_ENDPOINT_HAS_ADDRESS ? identity_of(parameters->address) : 0);
        call->event.field[FIELD_HANDLE] = ucp_endpoint(handle, NULL)->id;
    } else if (call->operation->variant == VARIANT_KEY) {
        map_put(&keys, handle, (void *)layer_call->endpoint->id);
    } else if (((const struct ucp_listener_parameters *)parameters)->mask & UCP_LISTENER_ACCEPTS) {
        several_workers_accept |= accepting_worker && accepting_worker != layer_call->worker;
        accepting_worker = layer_call->worker;
    }
}

static void open_describe(struct call *call) {
    if (call->operation->variant == VARIANT_HANDLER)
        call->event.field[FIELD_TAG] = ucp_call_of(call)->handler.id;
}

const struct handler ucp_open_handler = {.describe = open_describe, .exit = open_exit};

static void close_describe(struct call *call) {
    map_remove(&workers, call_argument(call, ROLE_WORKER));
    ucp_call_of(call)->worker->is_destroyed = true;
    call->may_observe_any_window = true;
}

/* The worker itself is kept, since requests and handlers may still name it. */
static void close_exit(struct call *call) {
    struct worker *worker = ucp_call_of(call)->worker;
    backlog_complete(&worker->backlog, UINT64_MAX, 0, OUTCOME_ABANDONED);
    for (struct transfer *transfer = transfers_active.first; transfer; transfer = transfer->next_active)
        if (transfer->worker == worker)
            transfer_complete(transfer,
                              (struct journal_completion){.outcome = OUTCOME_CANCELLED, .bytes = -1});
    accepting_worker = accepting_worker == worker ? NULL : accepting_worker;
}

const struct handler ucp_close_handler = {.describe = close_describe, .exit = close_exit};

static void share_describe(struct call *call) {
    call->event.field[FIELD_OBJECT] = (intptr_t)map_get(&keys, call_argument(call, ROLE_KEY));
    call->event.field[FIELD_DISPLACEMENT] = call_argument(call, ROLE_DISPLACEMENT);
}

/* An error from ucp_rkey_ptr only says that the memory cannot be mapped, so it is not recorded as a
 * failure. */
static void share_exit(struct call *call) {
    call->event.field[FIELD_HANDLE] =
        call->result == UCS_OK ? *(const word *)call_argument(call, ROLE_ADDRESS_OUT) : 0;
    call->result = UCS_OK;
}

const struct handler ucp_share_handler = {.describe = share_describe, .exit = share_exit};
