/* Every form of message, each way at once. */
#include "fabric.h"

#include <stdlib.h>

enum { SMALL = 8, LARGE = 40000, TAG = 0x700 };

static int out[LARGE], in[LARGE];

static void prepare(int count) {
    renew_patterns();
    fill(out, count, rank);
    blank(in, count);
}

static void finish(const char *form, int entries, int count) {
    await(entries);
    expect_filled(form, in, count, left);
}

/* In libfabric 1.17, shm can leave such a receive waiting for good if its message came first. */
static void await_receives_with_wildcards(void) { meet(); }

SCENARIO(one_message) {
    prepare(LARGE);
    POST(fi_trecv(receiver, in, sizeof in, NULL, FI_ADDR_UNSPEC, TAG, 0, context()));
    POST(fi_tsend(sender, out, sizeof out, NULL, peer, TAG, context()));
    finish("fi_tsend", 2, LARGE);
}

SCENARIO(sizes) {
    for (int count = 0; count <= LARGE; count = 7 * count + 1) {
        prepare(count);
        POST(fi_recv(receiver, in, sizeof in, NULL, FI_ADDR_UNSPEC, context()));
        POST(fi_send(sender, out, count * sizeof *out, NULL, peer, context()));
        finish("fi_send", 2, count);
        prepare(count);
        POST(fi_trecv(receiver, in, sizeof in, NULL, FI_ADDR_UNSPEC, TAG, 0xff, context()));
        await_receives_with_wildcards();
        POST(fi_tsenddata(sender, out, count * sizeof *out, NULL, 5, peer, TAG + count % 251, context()));
        finish("fi_tsenddata", 2, count);
    }
}

SCENARIO(vectors) {
    enum { BYTES = SMALL * sizeof(int) };
    struct iovec from[] = {{out, 4}, {out + 1, BYTES - 4}}, to[] = {{in, 12}, {in + 3, BYTES - 12}};
    prepare(SMALL);
    POST(fi_recvv(receiver, to, NULL, 2, FI_ADDR_UNSPEC, context()));
    POST(fi_sendv(sender, from, NULL, 2, peer, context()));
    finish("fi_sendv", 2, SMALL);
    prepare(SMALL);
    POST(fi_trecvv(receiver, to, NULL, 2, FI_ADDR_UNSPEC, TAG, 0, context()));
    POST(fi_tsendv(sender, from, NULL, 2, peer, TAG, context()));
    finish("fi_tsendv", 2, SMALL);
    prepare(SMALL);
    POST(fi_recvmsg(receiver, &(struct fi_msg){to, NULL, 2, FI_ADDR_UNSPEC, context(), 0}, FI_COMPLETION));
    POST(fi_sendmsg(sender, &(struct fi_msg){from, NULL, 2, peer, context(), 0}, FI_COMPLETION));
    finish("fi_sendmsg", 2, SMALL);
    prepare(SMALL);
    POST(fi_trecvmsg(receiver, &(struct fi_msg_tagged){to, NULL, 2, FI_ADDR_UNSPEC, TAG, 1, context(), 0},
                     FI_COMPLETION));
    await_receives_with_wildcards();
    POST(fi_tsendmsg(sender, &(struct fi_msg_tagged){from, NULL, 2, peer, TAG + 1, 0, context(), 0},
                     FI_COMPLETION));
    finish("fi_tsendmsg", 2, SMALL);
}

/* The source is the program's again as soon as the call returns. */
SCENARIO(injections) {
    enum { BYTES = SMALL * sizeof(int) };
    for (int form = 0; form < 5; form++) {
        prepare(SMALL);
        if (form < 2)
            POST(fi_trecv(receiver, in, BYTES, NULL, FI_ADDR_UNSPEC, 0, 0, context()));
        else
            POST(fi_recv(receiver, in, BYTES, NULL, FI_ADDR_UNSPEC, context()));
        struct fi_msg message = {&(struct iovec){out, BYTES}, NULL, 1, peer, context(), 0};
        POST(form == 0   ? fi_tinject(sender, out, BYTES, peer, 0)
             : form == 1 ? fi_tinjectdata(sender, out, BYTES, 5, peer, 0)
             : form == 2 ? fi_inject(sender, out, BYTES, peer)
             : form == 3 ? fi_injectdata(sender, out, BYTES, 5, peer)
                         : fi_sendmsg(sender, &message, FI_INJECT | FI_COMPLETION));
        blank(out, SMALL);
        finish("an injection", 1 + (form == 4), SMALL);
    }
}

/* The receives are told apart by their tags alone, and complete in the reverse of their order. */
SCENARIO(null_contexts) {
    enum { COUNT = 4 };
    prepare(COUNT * SMALL);
    for (int i = 0; i < COUNT; i++)
        POST(fi_trecv(receiver, in + i * SMALL, SMALL * sizeof *in, NULL, FI_ADDR_UNSPEC, TAG + i, 0, NULL));
    for (int i = COUNT; i-- > 0;)
        POST(fi_tsend(sender, out + i * SMALL, SMALL * sizeof *out, NULL, peer, TAG + i, NULL));
    finish("null contexts", 2 * COUNT, COUNT * SMALL);
}

SCENARIO(burst) {
    enum { COUNT = 200 };
    prepare(COUNT * SMALL);
    for (int i = 0; i < COUNT; i++)
        POST(fi_senddata(sender, out + i * SMALL, SMALL * sizeof *out, NULL, i, peer, context()));
    for (int i = 0; i < COUNT; i++)
        POST(fi_recv(receiver, in + i * SMALL, SMALL * sizeof *in, NULL, FI_ADDR_UNSPEC, context()));
    finish("a burst", 2 * COUNT, COUNT * SMALL);
}

SCENARIO(cancelled) {
    void *own = context();
    POST(fi_trecv(receiver, in, sizeof in, NULL, FI_ADDR_UNSPEC, TAG + 99, 0, own));
    require("fi_cancel", fi_cancel(&receiver->fid, own));
    await(1);
    expect("the error of a cancelled receive", abs(last_error) == FI_ECANCELED);
    meet();
}

/* It comes last, since its buffer would take any later message. */
SCENARIO(multi_receive) {
    enum { COUNT = 5 };
    struct fi_msg room = {&(struct iovec){in, sizeof in}, NULL, 1, FI_ADDR_UNSPEC, context(), 0};
    prepare(COUNT * SMALL);
    POST(fi_recvmsg(receiver, &room, FI_MULTI_RECV | FI_COMPLETION));
    for (int i = 0; i < COUNT; i++)
        POST(fi_send(sender, out + i * SMALL, SMALL * sizeof *out, NULL, peer, context()));
    finish("a multi-receive", 2 * COUNT, COUNT * SMALL);
}
