/* Errors that a program can make with UCP, each with its legal twin. Two ranks; rank 1 is the target, also
 * of its own operations. */
#include "mapping.h"

#include <unistd.h>

enum { TARGET = 1, HERE = 64, BESIDE = HERE + SMALL, TAG = 7 };

/* A synchronous send owns its source until the receive is posted. */
SCENARIO(send_source_changed) {
    renew(LARGE);
    ucs_status_ptr_t sent = NULL;
    if (rank == 0)
        sent = ucp_tag_send_sync_nbx(endpoints[TARGET], out, BYTES(LARGE), TAG, &plain);
    if (mistake)
        out[LARGE / 2] = 0;
    meet();
    if (rank == TARGET)
        MUST(finish(ucp_tag_recv_nbx(worker, in, BYTES(LARGE), TAG, WHOLE_TAG, &plain)));
    MUST(finish(sent));
    out[LARGE / 2] = 0;
}

SCENARIO(receives_into_one_buffer) {
    renew(2 * SMALL);
    ucs_status_ptr_t first = ucp_tag_recv_nbx(worker, in, BYTES(SMALL), TAG, WHOLE_TAG, &plain);
    ucs_status_ptr_t second =
        ucp_tag_recv_nbx(worker, in + SMALL - mistake, BYTES(SMALL), TAG, WHOLE_TAG, &plain);
    meet();
    for (int i = 0; i < 2; i++)
        MUST(finish(ucp_tag_send_nbx(endpoints[right], out + i * SMALL, BYTES(SMALL), TAG, &plain)));
    MUST(finish(first));
    MUST(finish(second));
}

SCENARIO(receive_too_short) {
    renew(SMALL);
    ucs_status_ptr_t received = ucp_tag_recv_nbx(worker, in, BYTES(SMALL - mistake), TAG, WHOLE_TAG, &plain);
    meet();
    MUST(finish(ucp_tag_send_nbx(endpoints[right], out, BYTES(SMALL), TAG, &plain)));
    expect("the status", finish(received) == (mistake ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK));
}

/* The target does not progress for a while, so that a put is soon left waiting. */
SCENARIO(put_source_changed) {
    open_mapping(REGISTERED);
    if (rank == TARGET) {
        usleep(200 * 1000);
    } else {
        for (int tries = 0; tries < 8; tries++)
            if (ucp_put_nbi(endpoints[TARGET], out, BYTES(LARGE), AT(TARGET, HERE)) == UCS_INPROGRESS)
                break;
        if (!mistake)
            flush_endpoint(TARGET);
        fill(out, LARGE, ranks);
    }
    close_mapping();
}

/* A completed put has only left its source. */
MAPPED_SCENARIO(overlapping_puts) {
    if (rank != 0)
        return;
    put(out, SMALL, TARGET, HERE);
    put(out + SMALL, SMALL, TARGET, BESIDE - mistake);
}

MAPPED_SCENARIO(get_before_the_put_completes) {
    if (rank != 0)
        return;
    put(out, SMALL, TARGET, HERE);
    if (!mistake)
        flush_endpoint(TARGET);
    get(in, SMALL, TARGET, HERE);
}

MAPPED_SCENARIO(handed_over_without_a_flush) {
    if (rank == 1)
        await(0);
    put(out, SMALL, TARGET, HERE);
    if (!mistake)
        flush_endpoint(TARGET);
    if (rank == 0)
        notify(1);
    meet();
}

MAPPED_SCENARIO(flush_of_another_endpoint) {
    if (rank != 0)
        return;
    put(out, SMALL, TARGET, HERE);
    flush_endpoint(mistake ? 0 : TARGET);
    get(in, SMALL, TARGET, HERE);
}

/* Both puts are pending while the ranks meet, so not even an unseen message can have ordered them. */
MAPPED_SCENARIO(puts_of_two_ranks) {
    put(out, SMALL, TARGET, rank == 0 ? HERE : BESIDE - mistake);
    meet();
}

SCENARIO(past_the_end_of_the_mapping) {
    open_mapping(REGISTERED);
    if (rank == 0)
        put(out, SMALL, TARGET, MAPPED_INTS - SMALL + mistake);
    close_mapping();
}

/* Some builds of UCX refuse the address, and others do the update. */
static void add_at(size_t bytes, int misalignment) {
    const uint64_t operand = 0x0101010101010101;
    ucs_status_t status = UCS_OK;
    if (rank == 0)
        status =
            atomic(UCP_ATOMIC_OP_ADD, &operand, NULL, bytes, TARGET, remote(TARGET, HERE) + misalignment);
    settle();
    if (status != UCS_OK) {
        get(in, SMALL, TARGET, HERE);
        expect_blank("the target of a refused atomic", in, SMALL);
    }
}

MAPPED_SCENARIO(misaligned_32_bits) { add_at(4, mistake ? 1 : 4); }
MAPPED_SCENARIO(misaligned_64_bits) { add_at(8, mistake ? 4 : 8); }
