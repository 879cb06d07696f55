/* Correct programs whose own loads and stores change mapped memory, which a trace does not show. */
#include "mapping.h"

enum { HERE = 64, FLAG = 32, ROUNDS = 20 };

/* A token goes round the ring. Each rank polls for it and wipes it, with no call in between. */
MAPPED_SCENARIO(polled_and_wiped) {
    for (int round = 0; round < ROUNDS; round++) {
        const int token = 1;
        if (rank == 0)
            put(&token, 1, right, FLAG);
        poll_until(FLAG, token);
        exposed[FLAG] = BLANK;
        if (rank != 0)
            put(&token, 1, right, FLAG);
    }
}

/* As a latency benchmark does: no flush and no fence, and the next put follows from the answer alone. */
MAPPED_SCENARIO(polled_sequence_numbers) {
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0)
            put(&round, 1, right, FLAG);
        poll_until(FLAG, round);
        if (rank != 0)
            put(&round, 1, right, FLAG);
    }
}

MAPPED_SCENARIO(mailbox_consumed_in_place) {
    for (int round = 0; round < ROUNDS; round++) {
        const int full = 1;
        fill(out, SMALL, round);
        put(out, SMALL, right, HERE);
        MUST(ucp_worker_fence(worker));
        put(&full, 1, right, FLAG);
        poll_until(FLAG, full);
        expect_filled("ucp_put_nbx", exposed + HERE, SMALL, round);
        fill(exposed + HERE, SMALL, ROUNDS + round);
        exposed[FLAG] = BLANK;
        meet();
    }
}

MAPPED_SCENARIO(counter_polled_and_reset) {
    const int one = 1;
    for (int round = 0; round < ROUNDS; round++) {
        MUST(atomic(UCP_ATOMIC_OP_ADD, &one, NULL, sizeof one, 0, remote(0, FLAG)));
        if (rank == 0) {
            poll_until(FLAG, BLANK + ranks);
            exposed[FLAG] = BLANK;
        }
        settle();
    }
}

/* The owner learns through a pipe that the put is there. */
MAPPED_SCENARIO(overwritten_after_a_word_outside) {
    for (int round = 0; round < ROUNDS; round++) {
        fill(out, SMALL, round);
        put(out, SMALL, right, HERE);
        flush_endpoint(right);
        meet_outside();
        expect_filled("ucp_put_nbx", exposed + HERE, SMALL, round);
        /* Back to what the memory held before, as if the put had been lost. */
        blank(exposed + HERE, SMALL);
        meet_outside();
        get(in, SMALL, right, HERE);
        expect_blank("ucp_get_nbx", in, SMALL);
        meet_outside();
    }
}

MAPPED_SCENARIO(changed_between_gets) {
    for (int round = 0; round < ROUNDS; round++) {
        fill(exposed + HERE, SMALL, round);
        meet_outside();
        get(in, SMALL, right, HERE);
        expect_filled("ucp_get_nbx", in, SMALL, round);
        meet_outside();
        blank(exposed + HERE, SMALL);
    }
}

MAPPED_SCENARIO(flag_stored_and_polled_by_gets) {
    fill(exposed + HERE, SMALL, rank);
    __atomic_store_n(&exposed[FLAG], 1, __ATOMIC_RELEASE);
    for (int flag = BLANK; flag != 1; progress())
        get(&flag, 1, right, FLAG);
    get(in, SMALL, right, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, right);
}

MAPPED_SCENARIO(received_over_a_put) {
    put(out, SMALL, right, HERE);
    settle();
    fill(out, SMALL, ranks);
    ucs_status_ptr_t sent = ucp_tag_send_nbx(endpoints[right], out, BYTES(SMALL), 1, &plain);
    MUST(finish(ucp_tag_recv_nbx(worker, exposed + HERE, BYTES(SMALL), 1, WHOLE_TAG, &plain)));
    MUST(finish(sent));
    meet();
    get(in, SMALL, right, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, ranks);
}

/* Only memory that UCX allocated, on shared memory, can be reached through a pointer. */
MAPPED_SCENARIO(stored_through_a_pointer) {
    void *theirs;
    bool reachable = ucp_rkey_ptr(keys[right], remote(right, HERE), &theirs) == UCS_OK;
    put(out, SMALL, right, HERE);
    flush_endpoint(right);
    if (reachable)
        fill(theirs, SMALL, ranks);
    meet();
    get(in, SMALL, right, HERE);
    expect_filled("ucp_get_nbx", in, SMALL, reachable ? ranks : rank);
}

/* A second mapping covers a part of the first, and ends before it. */
MAPPED_SCENARIO(mapped_twice) {
    ucp_mem_h inner = map(exposed + HERE, BYTES(2 * SMALL));
    meet();
    put(out, SMALL, right, HERE + SMALL + SMALL / 2);
    settle();
    MUST(ucp_mem_unmap(context, inner));
    meet();
    put(out, SMALL, right, HERE);
    settle();
    expect_filled("ucp_put_nbx", exposed + HERE, SMALL, left);
}
