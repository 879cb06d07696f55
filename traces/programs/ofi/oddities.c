/* What a check must count and not judge, and a program's own mistakes. */
#include "fabric.h"

#include <rdma/fi_rma.h>

enum { COUNT = 8, TAG = 3 };

static _Alignas(2 * COUNT * sizeof(int)) int out[2][COUNT], in[2][COUNT];

SCENARIO(one_write) {
    struct fid_mr *region;
    fill(out[0], COUNT, rank);
    require("fi_mr_reg", fi_mr_reg(domain, in, sizeof in, FI_REMOTE_WRITE, 0, 1, 0, &region, NULL));
    uint64_t key = exchange(fi_mr_key(region)), address = exchange(addresses_are_virtual ? (uintptr_t)in : 0);
    POST(fi_writedata(sender, out[0], sizeof out[0], NULL, 5, peer, address, key, context()));
    await(2);
    expect_filled("fi_writedata", in[0], COUNT, left);
    meet();
    require("fi_close", fi_close(&region->fid));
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
