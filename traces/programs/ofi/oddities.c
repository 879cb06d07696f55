/* What a check must count and not judge, and a program's own mistakes. */
#define _GNU_SOURCE
#include "fabric.h"

#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <string.h>

enum { COUNT = 8, TAG = 3 };

static _Alignas(2 * COUNT * sizeof(int)) int out[2][COUNT], in[2][COUNT];

/* The checker has no arithmetic for it. */
SCENARIO(masked_swap) {
    struct fid_mr *region;
    require("fi_mr_reg",
            fi_mr_reg(domain, in, sizeof in, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &region, NULL));
    uint64_t key = exchange(fi_mr_key(region)), address = exchange(addresses_are_virtual ? (uintptr_t)in : 0);
    int value = 0x55, mask = 0xf;
    POST(fi_compare_atomic(sender, &value, 1, NULL, &mask, NULL, out, NULL, peer, address, key, FI_INT32,
                           FI_MSWAP, context()));
    await(1);
    meet();
    expect("FI_MSWAP", in[0][0] == 5);
    require("fi_close", fi_close(&region->fid));
}

/* A process with a second provider, which carries a message to itself first. */
SCENARIO(also_over_shm) {
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *other;
    struct fid_av *addresses;
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    char name[256] = "";
    hints->caps = FI_MSG;
    hints->fabric_attr->prov_name = "shm";
    require("fi_getinfo", fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
    require("fi_fabric", fi_fabric(info->fabric_attr, &fabric, NULL));
    require("fi_domain", fi_domain(fabric, info, &other, NULL));
    require("fi_av_open", fi_av_open(other, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL));
    /* Threads may share these, so they must not change even for a moment. */
    static const struct fi_cq_attr read_only = {.size = 64, .format = FI_CQ_FORMAT_CONTEXT};
    require("fi_cq_open", fi_cq_open(other, (struct fi_cq_attr *)&read_only, &queue, NULL));
    require("fi_endpoint", fi_endpoint(other, info, &endpoint, NULL));
    require("fi_ep_bind", fi_ep_bind(endpoint, &addresses->fid, 0));
    require("fi_ep_bind", fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV));
    require("fi_enable", fi_enable(endpoint));
    require("fi_getname", fi_getname(&endpoint->fid, name, &(size_t){sizeof name}));
    require("fi_av_insert", fi_av_insert(addresses, name, 1, NULL, 0, NULL) - 1);
    require("fi_recv", fi_recv(endpoint, in[0], sizeof in[0], NULL, FI_ADDR_UNSPEC, NULL));
    struct fi_cq_entry entry;
    while (fi_inject(endpoint, out[0], sizeof out[0], 0) == -FI_EAGAIN)
        fi_cq_read(queue, &entry, 0);
    while (fi_cq_read(queue, &entry, 1) != 1)
        ;
    struct fid *opened[] = {&endpoint->fid, &queue->fid, &addresses->fid, &other->fid, &fabric->fid};
    for (int i = 0; i < LENGTH(opened); i++)
        require("fi_close", fi_close(opened[i]));
}

SCENARIO(long_message) {
    static int sent[4096], got[4096];
    fill(sent, LENGTH(sent), rank);
    POST(fi_recv(receiver, got, sizeof got, NULL, FI_ADDR_UNSPEC, context()));
    POST(fi_send(sender, sent, sizeof sent, NULL, peer, context()));
    await(2);
    expect_filled("a long message", got, LENGTH(got), left);
}

/* It is what a program calls that was built against libfabric 1.4, whose attributes have padding where the
 * version of the interface now is. */
int first_fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **made, void *context);
__asm__(".symver first_fi_fabric, fi_fabric@FABRIC_1.0");

SCENARIO(first_interface) {
    struct fi_fabric_attr attributes = {.name = "shm", .prov_name = "shm", .api_version = 0xdeadbeef};
    struct fid_fabric *fabric;
    require("fi_fabric", first_fi_fabric(&attributes, &fabric, NULL));
    expect("the version of the interface", fabric->api_version == FI_VERSION(1, 0));
    require("fi_close", fi_close(&fabric->fid));
}

/* It is run with the layer off, where each table must be the provider's own. */
SCENARIO(own_tables) {
    const void *functions[] = {sender->fid.ops->close, sender->msg->send, sender->tagged->send,
                               domain->ops->cq_open, domain->mr->reg};
    for (int i = 0; i < LENGTH(functions); i++) {
        Dl_info module;
        expect("a table", dladdr(functions[i], &module) && strstr(module.dli_fname, "libfabric"));
    }
}

/* Nothing in an entry says which of the two buffers is full. */
SCENARIO(equal_contexts) {
    for (int i = 0; i < 2; i++) {
        fill(out[i], COUNT, 2 * rank + i);
        POST(fi_trecv(receiver, in[i], sizeof in[i], NULL, FI_ADDR_UNSPEC, TAG, 0, NULL));
    }
    meet();
    for (int i = 0; i < 2; i++)
        POST(fi_tsend(sender, out[i], sizeof out[i], NULL, peer, TAG, NULL));
    await(4);
    expect_filled("the second message", in[1], COUNT, 2 * left + 1);
}

/* On a selective queue it has no entry, and the program learns of its end from the peer. */
SCENARIO(send_without_entry) {
    fill(out[0], COUNT, rank);
    POST(fi_recv(receiver, in[0], sizeof in[0], NULL, FI_ADDR_UNSPEC, context()));
    POST(fi_sendmsg(
        sender, &(struct fi_msg){&(struct iovec){out[0], sizeof out[0]}, NULL, 1, peer, context(), 0}, 0));
    await(1);
    meet();
    blank(out[0], COUNT);
    expect_filled("a send without an entry", in[0], COUNT, left);
}

/* It does not look at which came first. */
SCENARIO(two_with_one_tag) {
    for (int i = 0; i < 2; i++) {
        fill(out[i], COUNT, 2 * rank + i);
        POST(fi_trecv(receiver, in[i], sizeof in[i], NULL, FI_ADDR_UNSPEC, TAG, 0, context()));
    }
    for (int i = 0; i < 2; i++)
        POST(fi_tsend(sender, out[i], sizeof out[i], NULL, peer, TAG, context()));
    await(4);
}

/* A peek claims the first message, which is received last. Only its context names it then, not a tag. */
SCENARIO(claimed_and_received_last) {
    struct fi_msg_tagged claim = {.addr = FI_ADDR_UNSPEC, .tag = TAG, .context = context()};
    for (int i = 0; i < 2; i++) {
        fill(out[i], COUNT, 2 * rank + i);
        POST(fi_tsend(sender, out[i], sizeof out[i], NULL, peer, TAG, context()));
    }
    await_own(2);
    tell();
    POST(fi_trecvmsg(receiver, &claim, FI_PEEK | FI_CLAIM | FI_COMPLETION));
    await(1);
    POST(fi_trecv(receiver, in[1], sizeof in[1], NULL, FI_ADDR_UNSPEC, TAG, 0, context()));
    await(1);
    claim.tag = 0;
    claim.msg_iov = &(struct iovec){in[0], sizeof in[0]};
    claim.iov_count = 1;
    POST(fi_trecvmsg(receiver, &claim, FI_CLAIM | FI_COMPLETION));
    await(1);
    for (int i = 0; i < 2; i++)
        expect_filled("a claimed message, and the next", in[i], COUNT, 2 * left + i);
}

/* Without FI_TAGGED_MULTI_RECV, the endpoint's default flag does not apply to a tagged receive. */
SCENARIO(tagged_beside_multi_receives) {
    uint64_t flags = FI_RECV | FI_MULTI_RECV | FI_COMPLETION;
    require("fi_control", fi_control(&receiver->fid, FI_SETOPSFLAG, &flags));
    void *reused = context();
    for (int i = 0; i < 2; i++) {
        fill(out[i], COUNT, 2 * rank + i);
        POST(fi_trecv(receiver, in[i], sizeof in[i], NULL, FI_ADDR_UNSPEC, TAG, 0, reused));
        POST(fi_tsend(sender, out[i], sizeof out[i], NULL, peer, TAG, context()));
        await(2);
        expect_filled("a tagged message", in[i], COUNT, 2 * left + i);
    }
}

SCENARIO(short_receive) {
    fill(out[0], COUNT, rank);
    POST(fi_trecv(receiver, in[0], sizeof in[0] - mistake * sizeof(int), NULL, FI_ADDR_UNSPEC, TAG, 0,
                  context()));
    POST(fi_tsend(sender, out[0], sizeof out[0], NULL, peer, TAG, context()));
    await(2);
}

SCENARIO(reuse_source) {
    fill(out[0], COUNT, rank);
    POST(fi_recv(receiver, in[0], sizeof in[0], NULL, FI_ADDR_UNSPEC, context()));
    POST(fi_send(sender, out[0], sizeof out[0], NULL, peer, context()));
    if (mistake)
        out[0][0]++;
    await(2);
    out[0][1]++;
}
