/* Reads, writes and atomics, each way at once. DELIVERY asks for that completion level, and with PIPE the
 * processes synchronise outside libfabric. */
#include "fabric.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

enum { SMALL = 8, LARGE = 10000, SLOTS = 16, KEY = 7, BYTES = SMALL * sizeof(int) };

static struct exposed {
    int large[LARGE], small[SLOTS][SMALL];
    int64_t words[SLOTS][2];
    double reals[SMALL];
} memories[2], *own;
static int out[LARGE], in[LARGE];
static struct fid_mr *region;
static uint64_t key, base;

#define AT(member) (base + ((char *)&own->member - (char *)own))

/* Each scenario has the same key for other memory. */
static void expose(void) {
    own = &memories[own == memories];
    blank((int *)own, sizeof *own / sizeof(int));
    fill(own->large, LARGE, rank);
    for (int i = 0; i < SLOTS; i++)
        own->words[i][0] = own->words[i][1] = pattern(0, i);
    for (int i = 0; i < SMALL; i++)
        own->reals[i] = i;
    struct fi_mr_attr attributes = {.mr_iov = &(struct iovec){own, sizeof *own},
                                    .iov_count = 1,
                                    .access = FI_REMOTE_READ | FI_REMOTE_WRITE,
                                    .requested_key = KEY};
    require("fi_mr_reg", own == memories ? fi_mr_regattr(domain, &attributes, 0, &region)
                                         : fi_mr_reg(domain, own, sizeof *own, attributes.access, 0, KEY, 0,
                                                     &region, NULL));
    if (setting("ENDPOINT_KEYS", 0)) {
        require("fi_mr_bind", fi_mr_bind(region, &sender->fid, 0));
        require("fi_mr_enable", fi_mr_enable(region));
    }
    key = exchange(fi_mr_key(region));
    base = exchange(addresses_are_virtual ? (uintptr_t)own : 0);
    tell(); /* this one may have to connect first */
    tell();
}

static void withdraw(void) {
    tell();
    require("fi_close", fi_close(&region->fid));
}

#define COMPLETE(call)                                                                                       \
    do {                                                                                                     \
        POST(call);                                                                                          \
        await_own(1);                                                                                        \
    } while (0)

/* Whatever was promised, the program waits until it has seen the data. */
static void await_filled(const char *what, const int *values, int count) {
    enum { PATIENCE = 200000 };
    for (int i = 0; i < PATIENCE && ((volatile int *)values)[count - 1] == BLANK; i++)
        progress();
    tell();
    expect_filled(what, values, count, left);
}

static struct fi_msg_rma access_of(const struct iovec *parts, int count, const struct fi_rma_iov *remote,
                                   int remote_count) {
    return (struct fi_msg_rma){parts, NULL, count, peer, remote, remote_count, context(), 0};
}

SCENARIO(one_write) {
    expose();
    fill(out, SMALL, rank);
    COMPLETE(fi_write(sender, out, BYTES, NULL, peer, AT(small[3]), key, context()));
    tell();
    tell();
    expect_filled("fi_write", own->small[3], SMALL, left);
    withdraw();
}

SCENARIO(writes) {
    expose();
    fill(out, SMALL, rank);
    struct iovec parts[] = {{out, 4}, {out + 1, BYTES - 4}};
    struct fi_rma_iov halves[] = {{AT(small[2]), BYTES / 2, key}, {AT(small[2]) + BYTES / 2, BYTES / 2, key}};
    struct fi_rma_iov whole = {AT(small[3]), BYTES, key};
    struct fi_msg_rma scattered = access_of(parts, 2, halves, 2), injected = access_of(parts, 2, &whole, 1);
    COMPLETE(fi_write(sender, out, BYTES, NULL, peer, AT(small[0]), key, context()));
    COMPLETE(fi_writev(sender, parts, NULL, 2, peer, AT(small[1]), key, context()));
    COMPLETE(fi_writemsg(sender, &scattered, call_flags));
    POST(fi_writemsg(sender, &injected, call_flags | FI_INJECT));
    blank(out, SMALL);
    await_own(1);
    fill(out, SMALL, rank);
    POST(fi_inject_write(sender, out, BYTES, peer, AT(small[4]), key));
    blank(out, SMALL);
    await_injected();
    for (int slot = 0; slot < 5; slot++)
        await_filled("a write", own->small[slot], SMALL);
    withdraw();
}

/* The target fills its memory afresh between writes to it. */
SCENARIO(rounds) {
    expose();
    for (int round = 0; round < 8; round++) {
        renew_patterns();
        blank(own->large, LARGE);
        fill(out, LARGE, rank);
        tell();
        COMPLETE(fi_write(sender, out, sizeof out, NULL, peer, AT(large), key, context()));
        await_filled("a long write", own->large, LARGE);
    }
    withdraw();
}

SCENARIO(writes_with_data) {
    expose();
    fill(out, SMALL, rank);
    COMPLETE(fi_writedata(sender, out, BYTES, NULL, 0x1234 + rank, peer, AT(small[0]), key, context()));
    await_incoming(1);
    expect("the data of a write", received.data == 0x1234u + left);
    expect_filled("fi_writedata", own->small[0], SMALL, left);
    tell();
    POST(fi_inject_writedata(sender, out, BYTES, 5, peer, AT(small[1]), key));
    await_injected();
    await_incoming(1);
    expect_filled("fi_inject_writedata", own->small[1], SMALL, left);
    withdraw();
}

SCENARIO(reads) {
    expose();
    fill(out, LARGE, left);
    struct iovec parts[] = {{in, 4}, {in + 1, BYTES - 4}};
    struct fi_rma_iov remote = {AT(large[SMALL]), BYTES, key};
    struct fi_msg_rma message = access_of(parts, 2, &remote, 1);
    for (int form = 0; form < 3; form++) {
        blank(in, LARGE);
        COMPLETE(form == 0
                     ? fi_read(sender, in, sizeof in - BYTES, NULL, peer, AT(large[SMALL]), key, context())
                 : form == 1 ? fi_readv(sender, parts, NULL, 2, peer, AT(large[SMALL]), key, context())
                             : fi_readmsg(sender, &message, call_flags));
        expect_equal("a read", in, out + SMALL, form == 0 ? LARGE - SMALL : SMALL);
    }
    withdraw();
}

SCENARIO(updates) {
    expose();
    int64_t operands[] = {0x100000, 0x2000000};
    double halves[SMALL] = {0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 0.5};
    struct fi_ioc parts[] = {{operands, 1}, {operands + 1, 1}};
    struct fi_rma_ioc remote = {AT(words[2]), 2, key};
    struct fi_msg_atomic message = {parts, NULL, 2, peer, &remote, 1, FI_INT64, FI_SUM, context(), 0};
    COMPLETE(fi_atomic(sender, halves, SMALL, NULL, peer, AT(reals), key, FI_DOUBLE, FI_SUM, context()));
    COMPLETE(fi_atomicv(sender, parts, NULL, 2, peer, AT(words[1]), key, FI_INT64, FI_BXOR, context()));
    COMPLETE(fi_atomicmsg(sender, &message, call_flags));
    POST(fi_inject_atomic(sender, operands, 1, peer, AT(words[3]), key, FI_INT64, FI_ATOMIC_WRITE));
    await_injected();
    for (int i = 0; i < 20; i++)
        POST(fi_atomic(sender, operands, 1, NULL, peer, AT(words[0]), key, FI_INT64, FI_SUM, context()));
    await_own(20);
    tell();
    tell();
    expect("a sum", own->words[0][0] == pattern(0, 0) + 20 * operands[0] && own->reals[1] == 1.5);
    withdraw();
}

SCENARIO(fetches) {
    expose();
    int64_t operand = 0x100000, result, first = pattern(0, 0), expected;
    struct fi_ioc operands = {&operand, 1}, results = {&result, 1}, comparisons = {&expected, 1};
    struct fi_rma_ioc remote = {AT(words[0]), 1, key};
    struct fi_msg_atomic message = {&operands, NULL, 1, peer, &remote, 1, FI_INT64, FI_SUM, context(), 0};
    COMPLETE(fi_fetch_atomic(sender, &operand, 1, NULL, &result, NULL, peer, remote.addr, key, FI_INT64,
                             FI_SUM, context()));
    expect("fi_fetch_atomic", result == first);
    COMPLETE(fi_fetch_atomicv(sender, &operands, NULL, 1, &results, NULL, 1, peer, remote.addr, key, FI_INT64,
                              FI_SUM, context()));
    COMPLETE(fi_fetch_atomicmsg(sender, &message, &results, NULL, 1, call_flags));
    COMPLETE(fi_fetch_atomic(sender, &operand, 1, NULL, &result, NULL, peer, remote.addr, key, FI_INT64,
                             FI_ATOMIC_READ, context()));
    expect("FI_ATOMIC_READ", result == first + 3 * operand);
    expected = result;
    COMPLETE(fi_compare_atomic(sender, &operand, 1, NULL, &expected, NULL, &result, NULL, peer, remote.addr,
                               key, FI_INT64, FI_CSWAP, context()));
    operand++;
    COMPLETE(fi_compare_atomicv(sender, &operands, NULL, 1, &comparisons, NULL, 1, &results, NULL, 1, peer,
                                remote.addr, key, FI_INT64, FI_CSWAP, context()));
    expected = result, message.op = FI_CSWAP, message.context = context();
    COMPLETE(fi_compare_atomicmsg(sender, &message, &comparisons, NULL, 1, &results, NULL, 1, call_flags));
    expect("a swap that was not to happen", result == operand - 1);
    withdraw();
}

/* Only the endpoint's order makes the read find the second write. */
SCENARIO(read_after_writes) {
    expose();
    fill(out, 2 * SMALL, rank);
    POST(fi_write(sender, out + SMALL, BYTES, NULL, peer, AT(small[0]), key, context()));
    POST(fi_write(sender, out, BYTES, NULL, peer, AT(small[0]), key, context()));
    POST(fi_read(sender, in, BYTES, NULL, peer, AT(small[0]), key, context()));
    await_own(3);
    withdraw();
}
