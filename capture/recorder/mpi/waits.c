/* The wait and test family. */
#include "../read_ahead.h"
#include "requests.h"

/* How many of its requests a wait lists in its event. That is enough to say what a hung rank was waiting
 * for. */
enum { MOST_LISTED = 16 };

/* A test that continues a run of failed polls lists none, since it will probably get no event. */
FLATTEN static void claim(struct call *call) {
    bool continues_run = call->operation->form == FORM_POLL && event_in_poll_run(call->return_address);
    mpi_claim_requests(call, continues_run ? 0 : MOST_LISTED);
}

static bool waits_for_all(const struct call *call) {
    return call->operation->form != FORM_POLL &&
           (call->claimed_count == 1 || !(call_takes(call, ROLE_INDEX) || call_takes(call, ROLE_INDICES)));
}

FLATTEN static void enter(struct call *call) {
    bool needs_statuses = false, completes_all = waits_for_all(call);
    if (vendor_any_loaded && completes_all)
        read_ahead_transfers(call->claimed, call->claimed_count, MOMENT_WAIT);
    for (int64_t i = 0; i < call->claimed_count; i++) {
        struct transfer *transfer = call->claimed[i];
        if (!transfer)
            continue;
        needs_statuses |= mpi_needs_status(transfer);
        call->watched_count += completes_all && transfer->active;
        transfer_watch(transfer, completes_all ? WATCH_URGENTLY : WATCH_IF_CHEAP);
    }
    if (needs_statuses)
        mpi_keep_statuses(call, call->claimed_count);
}

static int output(const struct call *call, enum role role, int64_t index) {
    return ((const int *)call_argument(call, role))[index];
}

COLD static bool errors_are_in_statuses(const struct call *call) {
    int class = 0;
    return call_takes(call, ROLE_STATUSES) && ABI_CALL(Error_class, call->result, (word) & class) == 0 &&
           class == abi.error_in_status;
}

/* Completes the request at `index`, unless its status says MPI_ERR_PENDING. MPI_Request_get_status
 * (VARIANT_PEEK) leaves the request allocated. */
NOINLINE FLATTEN static void complete(struct call *call, int64_t index, int64_t status_index) {
    struct transfer *transfer = index >= 0 && index < call->claimed_count ? call->claimed[index] : NULL;
    if (!transfer)
        return;
    word status = call->statuses ? call->statuses + status_index * abi.status_size : 0;
    int error = call->result;
    if (error && status && errors_are_in_statuses(call))
        error = *(const int *)(status + abi.status_error);
    if (call->result && error == abi.error_pending)
        return;
    mpi_complete_request(transfer, status, error);
    if (!transfer->persistent && call->operation->variant != VARIANT_PEEK) {
        call->claimed[index] = NULL;
        mpi_drop_request(transfer);
    }
}

/* Completes the requests that the call reports: one index for "any", a list for "some", and otherwise all. */
static void complete_reported(struct call *call) {
    if (call->failed_poll || call->claimed_count == 0)
        return;
    if (call_takes(call, ROLE_INDEX)) {
        if (call_argument(call, ROLE_INDEX))
            complete(call, output(call, ROLE_INDEX, 0), 0);
    } else if (call_takes(call, ROLE_INDICES)) {
        int count = call->result == 0 || errors_are_in_statuses(call) ? output(call, ROLE_OUT_COUNT, 0) : 0;
        for (int i = 0; i < count; i++)
            complete(call, output(call, ROLE_INDICES, i), i);
    } else {
        if (vendor_any_loaded)
            read_ahead_transfers(call->claimed, call->claimed_count, MOMENT_COMPLETION);
        for (int64_t i = 0; i < call->claimed_count; i++)
            complete(call, i, i);
    }
}

FLATTEN static void leave(struct call *call) {
    complete_reported(call);
    mpi_unclaim_requests(call);
}

const struct handler mpi_wait_handler = {.per_call = claim, .enter = enter, .exit = leave};
