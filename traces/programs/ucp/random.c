/* Random puts, gets and atomics without races. */
#include "mapping.h"

#include "../random_accesses.h"

static void write_ints(const int *values, int count, int owner, int place, bool blocking) {
    if (blocking)
        put(values, count, owner, place);
    else
        ucp_put_nbi(endpoints[owner], values, BYTES(count), AT(owner, place));
}

static void read_ints(int *values, int count, int owner, int place, bool blocking) {
    if (blocking)
        get(values, count, owner, place);
    else
        ucp_get_nbi(endpoints[owner], values, BYTES(count), AT(owner, place));
}

static void add_int(int operand, int owner, int place, bool fetching) {
    if (fetching)
        fetch(UCP_ATOMIC_OP_ADD, operand, owner, place);
    else
        MUST(atomic(UCP_ATOMIC_OP_ADD, &operand, NULL, sizeof operand, owner, remote(owner, place)));
}

static int swap_int(int value, int owner, int place) {
    return fetch(UCP_ATOMIC_OP_SWAP, value, owner, place);
}
static void order_writes(void) { MUST(ucp_worker_fence(worker)); }
static void complete_accesses(void) { flush_worker(); }

static void end_epoch(int way) {
    for (int peer = 0; peer < ranks && way % 2; peer++)
        flush_endpoint(peer);
    (way % 2 ? meet : settle)();
}

MAPPED_SCENARIO(random_accesses) { run_random_accesses(); }
