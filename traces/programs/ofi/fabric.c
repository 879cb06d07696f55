#include "fabric.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <sched.h>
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

static struct fid_fabric *fabric;
static struct fid_ep *endpoint;
static struct fid_av *addresses;
static struct fid_cq *queue;
static size_t entry_size;
static int channel, entries;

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
        if (entry.flags & FI_RECV)
            received = entry;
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
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_TAGGED | FI_MULTI_RECV | (setting("RMA", 0) ? FI_RMA : 0);
    hints->ep_attr->type = setting("DATAGRAMS", 0) ? FI_EP_DGRAM : FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->domain_attr->threading = setting("THREAD_COMPLETION", 0) ? FI_THREAD_COMPLETION : FI_THREAD_UNSPEC;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup(getenv("PROVIDER"));
    bool is_local = strcmp(getenv("PROVIDER"), "shm") == 0;
    REQUIRE(fi_getinfo(FI_VERSION(1, 17), is_local ? NULL : "127.0.0.1", NULL, is_local ? 0 : FI_SOURCE,
                       hints, &info));
    fi_freeinfo(hints);
    if (setting("UNORDERED", 0))
        info->tx_attr->msg_order = info->rx_attr->msg_order = 0;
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

static void open_endpoint(struct fi_info *info) {
    uint64_t selective = setting("SELECTIVE", 0) ? FI_SELECTIVE_COMPLETION : 0;
    info->tx_attr->op_flags = info->rx_attr->op_flags = FI_COMPLETION;
    REQUIRE(fi_endpoint(domain, info, &endpoint, NULL));
    REQUIRE(fi_ep_bind(endpoint, &addresses->fid, 0));
    REQUIRE(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV | selective));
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
    REQUIRE(fi_close(&queue->fid));
    REQUIRE(fi_close(&addresses->fid));
    REQUIRE(fi_close(&domain->fid));
    REQUIRE(fi_close(&fabric->fid));
    int status = 0;
    if (rank == 0 && wait(&status) > 0 && status != 0)
        exit(2);
}
