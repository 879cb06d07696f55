#include "fabric.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct fid_domain *domain;
struct fid_ep *sender, *receiver;
fi_addr_t peer;
bool addresses_are_virtual;
struct fi_cq_tagged_entry received;
int last_error;
uint64_t call_flags;
struct fid_cntr *remote_writes;

static struct fid_fabric *fabric;
static struct fid_ep *endpoint;
static struct fid_av *addresses;
static struct fid_cq *queue;
static size_t entry_size;
static struct fid_cntr *own_count, *receive_count;
static int channel, entries, incoming;

void require(const char *call, long result) {
    if (result != 0)
        give_up(call, fi_strerror(-result));
}

#define REQUIRE(call) require(#call, call)

void progress(void) {
    enum { MOST = 3 };
    char read[MOST * sizeof received];
    ssize_t count = fi_cq_read(queue, read, MOST);
    for (ssize_t i = 0; i < count; i++, entries++) {
        struct fi_cq_tagged_entry entry = {0};
        memcpy(&entry, read + i * entry_size, entry_size);
        if (entry.flags & (FI_RECV | FI_REMOTE_WRITE))
            received = entry, incoming++;
    }
    struct fi_cq_err_entry error = {0};
    if (count == -FI_EAVAIL && fi_cq_readerr(queue, &error, 0) > 0) {
        last_error = error.err;
        entries++;
    }
    if (count <= 0)
        sched_yield();
}

void await(int count) {
    while (entries < count)
        progress();
    entries -= count;
}

/* It waits for a count in both ways, and starts it again from 0. */
static void await_count(struct fid_cntr *counter, uint64_t count) {
    while (fi_cntr_read(counter) < count)
        progress();
    REQUIRE(fi_cntr_wait(counter, count, 0));
    REQUIRE(fi_cntr_set(counter, 0));
}

void await_own(int count) {
    if (own_count)
        return await_count(own_count, count);
    while (entries - incoming < count)
        progress();
    entries -= count;
}

void await_incoming(int count) {
    while (incoming < count)
        progress();
    entries -= count, incoming -= count;
}

void await_injected(void) {
    if (own_count)
        await_own(1);
}

void tell(void) {
    static int said[4], heard[4];
    if (setting("PIPE", 0))
        return meet();
    said[0]++;
    POST(fi_trecv(receiver, heard, sizeof heard, NULL, FI_ADDR_UNSPEC, 1, 0, context()));
    POST(fi_tsend(sender, said, sizeof said, NULL, peer, 1, context()));
    await_own(1);
    receive_count ? await_count(receive_count, 1) : await_incoming(1);
    expect("what the peer said", heard[0] == said[0]);
}

static void swap_bytes(void *bytes, size_t size) {
    require("write", write(channel, bytes, size) - size);
    while (poll(&(struct pollfd){channel, POLLIN, 0}, 1, 0) == 0)
        progress();
    require("recv", recv(channel, bytes, size, MSG_WAITALL) - size);
}

uint64_t exchange(uint64_t word) {
    swap_bytes(&word, sizeof word);
    return word;
}

void meet(void) { exchange(0); }

void *context(void) {
    static struct fi_context2 contexts[4096];
    static unsigned next;
    return &contexts[next++ % LENGTH(contexts)];
}

static struct fi_info *choose_provider(void) {
    uint64_t order =
        FI_ORDER_SAS | (setting("ORDERED", 0) ? FI_ORDER_SAW | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW : 0);
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_TAGGED | FI_MULTI_RECV | (setting("RMA", 0) ? FI_RMA : 0) |
                  (setting("ATOMICS", 0) ? FI_ATOMIC : 0) |
                  (setting("COUNT_REMOTE_WRITES", 0) ? FI_RMA_EVENT : 0) |
                  (setting("FENCE", 0) ? FI_FENCE : 0);
    hints->tx_attr->op_flags = setting("DELIVERY", 0) ? FI_DELIVERY_COMPLETE : 0;
    hints->domain_attr->cq_data_size = 4;
    hints->ep_attr->type = setting("DATAGRAMS", 0) ? FI_EP_DGRAM : FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = order;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->threading = setting("THREAD_COMPLETION", 0) ? FI_THREAD_COMPLETION : FI_THREAD_UNSPEC;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(getenv("PROVIDER"));
    bool is_local = strcmp(getenv("PROVIDER"), "shm") == 0;
    REQUIRE(fi_getinfo(FI_VERSION(1, 17), is_local ? NULL : "127.0.0.1", NULL, is_local ? 0 : FI_SOURCE,
                       hints, &info));
    fi_freeinfo(hints);
    info->tx_attr->msg_order = info->rx_attr->msg_order = setting("UNORDERED", 0) ? 0 : order;
    if (setting("ENDPOINT_KEYS", 0))
        info->domain_attr->mr_mode |= FI_MR_ENDPOINT;
    return info;
}

static void open_scalable_endpoint(struct fi_info *info) {
    info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;
    REQUIRE(fi_scalable_ep(domain, info, &endpoint, NULL));
    REQUIRE(fi_scalable_ep_bind(endpoint, &addresses->fid, 0));
    REQUIRE(fi_tx_context(endpoint, 0, NULL, &sender, NULL));
    REQUIRE(fi_rx_context(endpoint, 0, NULL, &receiver, NULL));
    REQUIRE(fi_ep_bind(sender, &queue->fid, FI_SEND));
    REQUIRE(fi_ep_bind(receiver, &queue->fid, FI_RECV));
    REQUIRE(fi_enable(sender));
    REQUIRE(fi_enable(receiver));
}

static struct fid_cntr *bind_counter(uint64_t flags) {
    struct fid_cntr *counter;
    REQUIRE(fi_cntr_open(domain, &(struct fi_cntr_attr){.wait_obj = FI_WAIT_UNSPEC}, &counter, NULL));
    REQUIRE(fi_ep_bind(endpoint, &counter->fid, flags));
    return counter;
}

static void open_endpoint(struct fi_info *info) {
    bool counts = setting("COUNTERS", 0);
    uint64_t selective = setting("SELECTIVE", counts) ? FI_SELECTIVE_COMPLETION : 0;
    info->rx_attr->op_flags = counts ? 0 : FI_COMPLETION;
    info->tx_attr->op_flags = call_flags =
        info->rx_attr->op_flags | (setting("DELIVERY", 0) ? FI_DELIVERY_COMPLETE : 0);
    REQUIRE(fi_endpoint(domain, info, &endpoint, NULL));
    REQUIRE(fi_ep_bind(endpoint, &addresses->fid, 0));
    REQUIRE(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV | selective));
    if (counts)
        own_count = bind_counter(FI_SEND | FI_READ | FI_WRITE), receive_count = bind_counter(FI_RECV);
    if (setting("COUNT_REMOTE_WRITES", 0))
        remote_writes = bind_counter(FI_REMOTE_WRITE);
    sender = receiver = endpoint;
}

void join_job(int *argc, char ***argv) {
    static const size_t entry_sizes[] = {[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
                                         [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
                                         [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
                                         [FI_CQ_FORMAT_TAGGED] = sizeof received};
    (void)argc, (void)argv;
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    rank = fork() == 0, ranks = 2;
    channel = ends[rank];
    close(ends[!rank]);

    struct fi_info *info = choose_provider();
    struct fi_cq_attr queue_attributes = {.size = 4096, .format = setting("FORMAT", FI_CQ_FORMAT_TAGGED)};
    entry_size = entry_sizes[queue_attributes.format];
    addresses_are_virtual = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    REQUIRE(fi_fabric(info->fabric_attr, &fabric, NULL));
    REQUIRE(fi_domain(fabric, info, &domain, NULL));
    REQUIRE(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = 2}, &addresses, NULL));
    REQUIRE(fi_cq_open(domain, &queue_attributes, &queue, NULL));
    if (setting("SCALABLE", 0))
        open_scalable_endpoint(info);
    else
        open_endpoint(info);
    if (getenv("SHM_NAME")) {
        char own[64];
        int length = snprintf(own, sizeof own, "fi_ns://%s-%d", getenv("SHM_NAME"), rank);
        REQUIRE(fi_setname(&endpoint->fid, own, length + 1));
    }
    REQUIRE(fi_enable(endpoint));
    if (setting("ALIAS", 0))
        REQUIRE(fi_ep_alias(endpoint, &sender, FI_TRANSMIT | FI_COMPLETION));
    fi_freeinfo(info);

    char name[256] = "";
    REQUIRE(fi_getname(&endpoint->fid, name, &(size_t){sizeof name}));
    swap_bytes(name, sizeof name);
    require("fi_av_insert", fi_av_insert(addresses, name, 1, &peer, 0, NULL) - 1);
    meet();
}

void leave_job(void) {
    meet();
    if (sender != endpoint)
        REQUIRE(fi_close(&sender->fid));
    if (receiver != endpoint)
        REQUIRE(fi_close(&receiver->fid));
    REQUIRE(fi_close(&endpoint->fid));
    struct fid_cntr *counters[] = {own_count, receive_count, remote_writes};
    for (int i = 0; i < LENGTH(counters); i++)
        if (counters[i])
            REQUIRE(fi_close(&counters[i]->fid));
    REQUIRE(fi_close(&queue->fid));
    REQUIRE(fi_close(&addresses->fid));
    REQUIRE(fi_close(&domain->fid));
    REQUIRE(fi_close(&fabric->fid));
    int status = 0;
    if (rank == 0 && wait(&status) > 0 && status != 0)
        exit(2);
}
