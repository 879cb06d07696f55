/* Tracks each request from its posting to its completion, and handles start, cancel and free. waits.c has
 * the waits and tests. */
#include "requests.h"
#include "../map.h"
#include "../own_accesses.h"
#include "../window_snapshot.h"
#include "files.h"
#include "operators.h"

static struct map requests;

/* A library may return the same handle for every request that completes at once. These are the handles
 * that were seen to be shared in that way. */
static struct map shared_handles;

struct transfer *mpi_request(word handle) {
    return map_get(&requests, handle);
}

/* Completes an active transfer, which may start again if it is persistent. The status may be 0. */
static void complete(struct transfer *transfer, word status, int error) {
    struct journal_completion completion = mpi_read_status(transfer, status, error);
    bool is_done = completion.outcome == OUTCOME_DONE;
    if (transfer->source == NO_PEER && is_done)
        mpi_check_null_status(transfer->id, status);
    file_access_end(transfer, status, is_done);
    operator_watch_end(transfer, is_done);
    transfer_complete(transfer, completion);
    /* A message may announce a peer's one-sided access, so the call takes a snapshot of where those are
     * expected. */
    if (own_accesses_await_message && transfer->has_status && recorder_outer_call->window == NO_WINDOW)
        recorder_outer_call->window = EXPECTED_ACCESSES;
}

bool mpi_needs_status(const struct transfer *transfer) {
    return transfer->has_status || transfer->cancelled || transfer->source == NO_PEER ||
           file_access_is_pending(transfer);
}

NOINLINE static void abandon(struct transfer *transfer) {
    file_access_end(transfer, 0, false);
    operator_watch_end(transfer, false);
    transfer_complete(transfer, (struct journal_completion){.outcome = OUTCOME_ABANDONED,
                                                            .bytes = -1,
                                                            .source = transfer->source,
                                                            .tag = transfer->source_tag});
}

void mpi_complete_request(struct transfer *transfer, word status, int error) {
    /* If requests share the handle, it is not known whose status this is. It is then used only if all are
     * receives from MPI_PROC_NULL, whose statuses are the same. */
    for (const struct transfer *other = transfer->same_handle; other; other = other->same_handle)
        if (other->source != NO_PEER || transfer->source != NO_PEER)
            status = 0;
    for (; transfer; transfer = transfer->same_handle)
        if (transfer->active)
            complete(transfer, status, error);
}

void mpi_drop_request(struct transfer *transfer) {
    map_remove_if_is(&requests, transfer->handle, transfer);
    for (struct transfer *next; transfer; transfer = next) {
        next = transfer->same_handle;
        if (transfer->active && !transfer->one_sided) /* a flush still completes a one-sided access */
            abandon(transfer);
        operator_watch_forget(transfer);
        transfer_release(transfer);
    }
}

/* Handles a new request whose handle `other` still has. Requests that need no status are chained, and
 * complete together. Otherwise the old request must have been freed unseen, and is dropped. */
NOINLINE FLATTEN static void share_handle(struct transfer *transfer, struct transfer *other) {
    if (other->has_status || other->persistent || transfer->has_status || transfer->persistent)
        return mpi_drop_request(other);
    struct transfer *last = transfer;
    while (last->same_handle)
        last = last->same_handle;
    last->same_handle = other;
    map_put(&shared_handles, transfer->handle, &shared_handles);
}

void mpi_register_request(word handle, struct transfer *transfer) {
    struct transfer *other = map_put(&requests, transfer->handle = handle, transfer);
    transfer->is_displaced = false;
    /* If a wait on another thread has claimed the other request, the library has just freed and reused its
     * handle. */
    if (other && other->claimed_by)
        other->is_displaced = true;
    else if (other)
        share_handle(transfer, other);
}

static void start(struct transfer *transfer, const struct call *call) {
    if (!transfer->active)
        operator_watch_start(transfer);
    transfer_start(transfer, &call->event);
}

FLATTEN void mpi_post(struct call *call) {
    struct transfer *transfer = call->transfer;
    transfer->persistent = call->operation->form == FORM_PERSISTENT;
    transfer->blocking = call->operation->form == FORM_BLOCKING;
    transfer_set_id(transfer, &call->event);
    if (call->event.field[FIELD_OPERATOR] == OPERATOR_USER && call->operation->kind != KIND_ACCESS)
        operator_watch_create(call);
    if (!transfer->persistent)
        start(transfer, call);
    if (transfer->blocking && mpi_needs_status(transfer))
        mpi_keep_statuses(call, 1);
    if (own_accesses_await_message && call->operation->kind == KIND_MESSAGE && call_takes(call, ROLE_PEER))
        window_snapshot_take(EXPECTED_ACCESSES);
}

FLATTEN void mpi_posted(struct call *call) {
    struct transfer *transfer = call->transfer;
    if (transfer->blocking || call->result != 0) {
        if (transfer->active)
            complete(transfer, call->statuses, call->result);
        operator_watch_forget(transfer);
        transfer_release(transfer);
        return;
    }
    transfer_watch_arrival(transfer);
    transfer_watch(transfer, WATCH_IF_CHEAP);
    if (!call_takes(call, ROLE_REQUEST))
        return transfer_release(transfer);
    word handle = abi_handle_at(call_argument(call, ROLE_REQUEST), 0);
    mpi_register_request(handle, transfer);
    /* A wait on a shared handle does not tell which request it is for, so one thread's wait would complete
     * another thread's request. The request is complete anyway, so it is recorded as such now. */
    if (events.threads > 1 && map_get(&shared_handles, handle) && !transfer->has_status &&
        !transfer->persistent) {
        mpi_complete_request(transfer, 0, 0);
        mpi_drop_request(transfer);
    }
}

void mpi_claim_requests(struct call *call, int64_t most_listed) {
    int64_t count = mpi_length(call), listed = 0;
    bool by_value = call_takes(call, ROLE_REQUEST);
    word only = call_argument(call, ROLE_REQUEST); /* a 32-bit handle is the first bytes of this word */
    word handles = by_value ? (word)&only : call_argument(call, ROLE_REQUESTS);
    if (count <= 0 || (!by_value && !memory_readable(handles, count * abi.handle_size, TRUST_IN_USE)))
        return;
    struct transfer **claimed = call->claimed =
        count <= CALL_CLAIM_ROOM ? call->claim_room : cached_malloc(count * sizeof *claimed);
    call->claimed_count = count;
    for (int64_t i = 0; i < count; i++) {
        struct transfer *transfer = mpi_request(abi_handle_at(handles, i));
        claimed[i] = transfer && !transfer->claimed_by ? transfer : NULL;
        if (claimed[i]) {
            transfer->claimed_by = call;
            listed++;
        }
    }
    listed = MIN(listed, most_listed);
    if (listed == 0)
        return;
    int64_t *ids = event_add_list(&call->event, ROLE_REQUESTS, listed), *end = ids + listed;
    for (; ids < end; claimed++)
        if (*claimed)
            *ids++ = (*claimed)->id;
    call->event.lists_new_seqs = !claimed[-1]->persistent;
}

void mpi_unclaim_requests(struct call *call) {
    struct transfer *const *claimed = call->claimed;
    for (int64_t i = 0, count = call->claimed_count; i < count; i++) {
        struct transfer *transfer = claimed[i];
        if (!transfer)
            continue;
        transfer->claimed_by = NULL;
        if (transfer->is_displaced)
            mpi_register_request(transfer->handle, transfer);
    }
}

FLATTEN static void claim(struct call *call) {
    mpi_claim_requests(call, MAX_LIST_LENGTH);
    /* A persistent request does not remember its communicator, which may have got
     * mpi_assert_allow_overtaking since. So the key counts if any communicator has it. */
    if (call->operation->kind == KIND_START && mpi_any_comm_allows_overtaking)
        call->event.field[FIELD_FLAGS] |= FLAG_RELAXED;
}

FLATTEN static void enter(struct call *call) {
    if (call->operation->kind != KIND_START)
        return;
    struct transfer *const *claimed = call->claimed;
    for (int64_t i = 0, count = call->claimed_count; i < count; i++) {
        if (claimed[i]) {
            start(claimed[i], call);
            call->watched_count++;
        }
    }
}

/* MPI_Start may change the handle: Open MPI gives a persistent buffered send a new one if its last message
 * has not left yet. */
static void follow_handle(struct transfer *transfer, word handle) {
    if (handle == transfer->handle)
        return;
    map_remove_if_is(&requests, transfer->handle, transfer);
    mpi_register_request(handle, transfer);
}

FLATTEN static void leave(struct call *call) {
    enum kind kind = call->operation->kind;
    for (int64_t i = 0; i < call->claimed_count; i++) {
        struct transfer *transfer = call->claimed[i];
        if (transfer && kind == KIND_START) {
            follow_handle(transfer, abi_handle_at(call_argument(call, ROLE_REQUESTS), i));
            if (call->result != 0) {
                abandon(transfer);
            } else {
                transfer_watch_beside_source(transfer);
                transfer_watch_arrival(transfer);
            }
        } else if (transfer && kind == KIND_FREE_REQUEST && call->result == 0) {
            call->claimed[i] = NULL;
            mpi_drop_request(transfer);
        }
    }
    mpi_unclaim_requests(call);
}

const struct handler mpi_request_handler = {.per_call = claim, .enter = enter, .exit = leave};

/* MPI_Cancel does not claim its request, since another thread may be waiting for that or testing it. */
static void cancel_describe(struct call *call) {
    struct transfer *transfer = mpi_request(mpi_handle_at(call, ROLE_REQUESTS));
    if (!transfer)
        return;
    transfer->cancelled = true;
    event_add(&call->event, ROLE_REQUESTS, transfer->id);
}

const struct handler mpi_cancel_handler = {.describe = cancel_describe};
