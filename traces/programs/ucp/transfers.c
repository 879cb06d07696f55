/* Puts and gets. Every rank accesses the one on its right. */
#include "mapping.h"

enum { HERE = 64, FLAG = 32 };

static void expect_put(const char *call, int count) {
    expect_filled(call, exposed + HERE, count, left);
    expect_blank(call, exposed + HERE - MARGIN, MARGIN);
    expect_blank(call, exposed + HERE + count, MARGIN);
}

/* Every rank has read what it wanted; the next round starts from blank memory. */
static void next_round(int count) {
    meet();
    renew(count);
    blank(exposed + HERE, count + MARGIN);
    meet();
}

static void offer(int count) {
    next_round(count);
    fill(exposed + HERE, count, rank);
    meet();
}

MAPPED_SCENARIO(put_flush_and_notify) {
    put(out, SMALL, right, HERE);
    flush_endpoint(right);
    notify(right);
    await(left);
    expect_put("ucp_put_nbx", SMALL);
    meet();
}

MAPPED_SCENARIO(put_and_flush_worker) {
    put(out, SMALL, right, HERE);
    settle();
    expect_put("ucp_put_nbx", SMALL);
    meet();
}

MAPPED_SCENARIO(put_over_older_data) {
    offer(SMALL);
    renew(SMALL);
    put_and_flush_worker_body();
}

MAPPED_SCENARIO(put_flush_and_get) {
    put(out, SMALL, right, HERE);
    flush_endpoint(right);
    get(in, SMALL, right, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, rank);
}

MAPPED_SCENARIO(put_fence_and_flag) {
    const int raised = 1;
    put(out, SMALL, right, HERE);
    MUST(ucp_worker_fence(worker));
    put(&raised, 1, right, FLAG);
    poll_until(FLAG, raised);
    expect_put("ucp_put_nbx", SMALL);
    meet();
}

MAPPED_SCENARIO(put_fence_and_signal) {
    const int one = 1;
    put(out, SMALL, right, HERE);
    MUST(ucp_worker_fence(worker));
    MUST(atomic(UCP_ATOMIC_OP_ADD, &one, NULL, sizeof one, right, remote(right, FLAG)));
    poll_until(FLAG, BLANK + one);
    expect_put("ucp_put_nbx", SMALL);
    meet();
}

MAPPED_SCENARIO(put_fence_and_put) {
    int first[SMALL];
    fill(first, SMALL, ranks);
    put(first, SMALL, right, HERE);
    MUST(ucp_worker_fence(worker));
    put(out, SMALL, right, HERE);
    settle();
    expect_put("ucp_put_nbx", SMALL);
}

/* The source is free as soon as the put's own request is complete. */
MAPPED_SCENARIO(source_reused_before_the_flush) {
    put(out, SMALL, right, HERE);
    fill(out, SMALL, ranks);
    settle();
    expect_put("ucp_put_nbx", SMALL);
}

MAPPED_SCENARIO(one_get) {
    offer(SMALL);
    get(in, SMALL, right, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, right);
}

MAPPED_SCENARIO(every_size) {
    FOR_EACH_STYLE(style)
    for (int i = 0; i < LENGTH(sizes); i++) {
        struct operation operation;
        int count = sizes[i];
        next_round(count);
        operation.returned = ucp_put_nbx(endpoints[right], out, BYTES(count), AT(right, HERE),
                                         prepare(&operation, style, PLAIN_CALLBACK));
        MUST(complete(&operation));
        operation.returned =
            i % 2 ? ucp_ep_flush_nbx(endpoints[right], prepare(&operation, style, PLAIN_CALLBACK))
                  : ucp_worker_flush_nbx(worker, prepare(&operation, style, PLAIN_CALLBACK));
        MUST(complete(&operation));
        meet();
        expect_put("ucp_put_nbx", count);
        operation.returned = ucp_get_nbx(endpoints[right], in, BYTES(count), AT(right, HERE),
                                         prepare(&operation, style, PLAIN_CALLBACK));
        MUST(complete(&operation));
        expect_filled("ucp_get_nbx", in, count, rank);
    }
}

static void forget(ucs_status_ptr_t returned) {
    if (UCS_PTR_IS_PTR(returned))
        ucp_request_free(returned);
}

MAPPED_SCENARIO(freed_requests) {
    forget(ucp_put_nbx(endpoints[right], out, BYTES(LARGE), AT(right, HERE), &plain));
    settle();
    expect_put("ucp_put_nbx", LARGE);
    offer(LARGE);
    forget(ucp_get_nbx(endpoints[right], in, BYTES(LARGE), AT(right, HERE), &plain));
    flush_endpoint(right);
    expect_filled("ucp_get_nbx", in, LARGE, right);
}

static void require_started(ucs_status_t status) { MUST(status == UCS_INPROGRESS ? UCS_OK : status); }

static void legacy_calls_of(int count) {
    ucp_ep_h to = endpoints[right];
    next_round(count);
    MUST(ucp_put(to, out, BYTES(count), AT(right, HERE)));
    MUST(ucp_ep_flush(to));
    MUST(ucp_get(to, in, BYTES(count), AT(right, HERE)));
    expect_filled("ucp_get", in, count, rank);

    next_round(count);
    require_started(ucp_put_nbi(to, out, BYTES(count), AT(right, HERE)));
    MUST(ucp_worker_flush(worker));
    require_started(ucp_get_nbi(to, in, BYTES(count), AT(right, HERE)));
    MUST(finish(ucp_ep_flush_nb(to, 0, ignore_completion)));
    expect_filled("ucp_get_nbi", in, count, rank);

    next_round(count);
    MUST(finish(ucp_put_nb(to, out, BYTES(count), AT(right, HERE), ignore_completion)));
    MUST(finish(ucp_worker_flush_nb(worker, 0, ignore_completion)));
    MUST(finish(ucp_get_nb(to, in, BYTES(count), AT(right, HERE), ignore_completion)));
    expect_filled("ucp_get_nb", in, count, rank);
}

MAPPED_SCENARIO(legacy_calls) {
    legacy_calls_of(SMALL);
    legacy_calls_of(MEDIUM);
}

MAPPED_SCENARIO(odd_bytes_side_by_side) {
    for (size_t at = 0, bytes = 1; at < BYTES(SMALL); at += bytes, bytes += 2) {
        if (at + bytes > BYTES(SMALL))
            bytes = BYTES(SMALL) - at;
        forget(ucp_put_nbx(endpoints[right], (char *)out + at, bytes, remote(right, HERE) + at, keys[right],
                           &plain));
    }
    settle();
    expect_put("ucp_put_nbx", SMALL);
}

/* The local buffers are mapped too, and what a rank got is then got from it. */
MAPPED_SCENARIO(between_mappings) {
    enum { COPY = HERE + 2 * SMALL, SECOND_COPY = COPY + 2 * SMALL };
    offer(SMALL);
    get(exposed + COPY, SMALL, right, HERE);
    put(exposed + COPY, SMALL, right, SECOND_COPY);
    settle();
    expect_filled("ucp_put_nbx", exposed + SECOND_COPY, SMALL, rank);
    get(in, SMALL, left, COPY);
    expect_filled("ucp_get_nbx", in, SMALL, rank);
}

/* Each rank in turn replaces what the one before it put on rank 0. */
MAPPED_SCENARIO(handed_over) {
    if (rank > 0)
        await(left);
    put(out, SMALL, 0, HERE);
    flush_endpoint(0);
    if (right > 0)
        notify(right);
    meet();
    get(in, SMALL, 0, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, ranks - 1);
}
