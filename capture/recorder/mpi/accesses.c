/* One-sided operations, and the synchronisation that completes them. */
#include "../access_evidence.h"
#include "../window_snapshot.h"
#include "mpi.h"

/* MPI_Fetch_and_op and MPI_Compare_and_swap take no counts: each of their buffers is one element of the
 * target's datatype. */
static void set_single_elements(struct call *call) {
    struct layout *type = mpi_type(abi_handle(call_argument(call, ROLE_TARGET_TYPE)));
    static const enum role roles[] = {ROLE_SEND_BUFFER, ROLE_RECV_BUFFER, ROLE_COMPARE};
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++) {
        struct buffer *buffer = &call->transfer->buffers[side];
        buffer->segment_count = call_takes(call, roles[side]);
        if (buffer->segment_count)
            buffer->first = (struct segment){call_argument(call, roles[side]), 1, type};
    }
    call->event.field[FIELD_TARGET_COUNT] = 1;
    if (call_takes(call, ROLE_COMPARE))
        call->event.field[FIELD_OPERATOR] = OPERATOR_COMPARE_SWAP;
}

/* Returns the bytes that the access should touch, as offsets in the target's window. The target's
 * displacement unit is not known here, so ours is assumed; the checker verifies that. */
static struct segment expected_target(const struct call *call, const struct window *window) {
    const int64_t *field = call->event.field;
    struct layout *type =
        window->dynamic ? NULL : mpi_type(abi_handle(call_argument(call, ROLE_TARGET_TYPE)));
    return (struct segment){field[FIELD_DISPLACEMENT] * window->unit, field[FIELD_TARGET_COUNT], type};
}

FLATTEN static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct window *window = call->subject = mpi_window(abi_handle(call_argument(call, ROLE_WIN)));
    int64_t *field = call->event.field;
    transfer->one_sided = true;
    if (!window || field[FIELD_PEER] < 0 || field[FIELD_PEER] >= window->size) {
        call->subject = NULL;
        return;
    }
    if (window->was_relaxed_later && call->operation->variant == VARIANT_ATOMIC)
        field[FIELD_FLAGS] |= FLAG_RELAXED;
    if (!call_takes(call, ROLE_TARGET_COUNT))
        set_single_elements(call);
    if (call_takes(call, ROLE_SEND_COUNT))
        mpi_set_buffer(&transfer->buffers[SIDE_SEND], call, SIDE_SEND);
    if (call_takes(call, ROLE_RECV_COUNT))
        mpi_set_buffer(&transfer->buffers[SIDE_RECV], call, SIDE_RECV);
    /* MPI_NO_OP ignores the origin buffer, which need not be valid. */
    if (field[FIELD_OPERATOR] == OPERATOR_NO_OP) {
        transfer->buffers[SIDE_SEND].segment_count = 0;
        transfer->buffers[SIDE_SEND].first = (struct segment){0};
    }
    transfer_describe(transfer, &call->event);
    struct segment target = expected_target(call, window);
    int64_t offset = target.type && segment_is_dense(&target) ? MAX((int64_t)segment_low(&target), -1) : -1;
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++) {
        struct buffer *buffer = &transfer->buffers[side];
        bool is_word = call->operation->variant == VARIANT_ATOMIC && buffer->size <= ACCESS_WORD;
        buffer->budget = is_word ? BUDGET_WORDS : access_budget(buffer->size);
        buffer->target_offset = is_word ? -1 : offset;
        buffer->target = target;
    }
}

static void expect_peers_to_do_alike(struct call *call) {
    const struct window *window = call->subject;
    const struct segment *target = &call->transfer->buffers[SIDE_SEND].target;
    if (target->type)
        window_snapshot_expect(window->id, segment_low(target), segment_high(target), call);
}

/* The end of every list in window->pending. It lets NULL mean that a target is not in busy_targets, which
 * an empty list may still be. */
static struct transfer end_of_list;

/* Visits the pending list of one target, or with ANY those of all busy targets. In that case a target
 * whose list is then empty stops being busy. */
static void each_list(const struct call *call, int64_t target,
                      void (*visit)(struct transfer **, const struct call *)) {
    struct window *window = call->subject;
    if (target >= 0 && target < window->size && window->pending[target])
        visit(&window->pending[target], call);
    struct list *busy = &window->busy_targets;
    for (int64_t i = busy->count; target == ANY && i-- > 0;) {
        struct transfer **list = &window->pending[busy->items[i]];
        visit(list, call);
        if (*list == &end_of_list) {
            *list = NULL;
            busy->items[i] = busy->items[--busy->count];
        }
    }
}

static void sweep_list(struct transfer **list, const struct call *call) {
    struct window *window = call->subject;
    while (*list != &end_of_list) {
        struct transfer *transfer = *list;
        if (transfer->active) {
            window->requests_until_sweep++;
            list = &transfer->same_target;
        } else {
            *list = transfer->same_target;
            transfer_release(transfer);
        }
    }
}

/* Drops the accesses whose requests have completed, since a program that waits for each request may never
 * flush. Every access that stays puts the next sweep off by one request, so the cost per call is constant. */
NOINLINE static void sweep_now_and_then(const struct call *call) {
    struct window *window = call->subject;
    if (window->requests_until_sweep > 0)
        window->requests_until_sweep--;
    else
        each_list(call, ANY, sweep_list);
}

/* An access stays in its window's list until a synchronisation call completes it. One that failed, or has
 * no valid target, is completed at once. */
FLATTEN static void leave(struct call *call) {
    struct transfer *transfer = call->transfer;
    struct window *window = call->subject;
    if (window && call->result == 0) {
        if (call_takes(call, ROLE_REQUEST))
            sweep_now_and_then(call);
        int64_t target = call->event.field[FIELD_PEER];
        if (!window->pending[target])
            window->busy_targets.items[window->busy_targets.count++] = target;
        transfer->references++;
        transfer->returned_at = recorder.logical_time;
        transfer->same_target = window->pending[target] ? window->pending[target] : &end_of_list;
        window->pending[target] = transfer;
    } else {
        transfer->blocking = true;
    }
    mpi_posted(call);
}

const struct handler mpi_access_handler = {
    .describe = describe, .per_call = expect_peers_to_do_alike, .enter = mpi_post, .exit = leave};

/* Completes the accesses that a synchronisation call covers. Another thread's access is covered only if
 * its call had returned before the synchronisation began. */
static void complete_list(struct transfer **list, const struct call *call) {
    while (*list != &end_of_list && (*list)->returned_at > call->entered_at)
        list = &(*list)->same_target;
    while (*list != &end_of_list) {
        struct transfer *transfer = *list;
        *list = transfer->same_target;
        transfer_complete(transfer, (struct journal_completion){.bytes = -1});
        transfer_release(transfer);
    }
}

static void watch_list(struct transfer **list, const struct call *call) {
    (void)call;
    for (struct transfer *transfer = *list; transfer != &end_of_list; transfer = transfer->same_target)
        transfer_watch(transfer, WATCH_URGENTLY);
}

void mpi_complete_accesses(const struct call *call, int64_t target) {
    each_list(call, target, complete_list);
}

static bool completes_accesses(const struct call *call) {
    enum variant variant = call->operation->variant;
    return call->subject &&
           (variant == VARIANT_FENCE || variant == VARIANT_COMPLETE || variant == VARIANT_UNLOCK ||
            variant == VARIANT_FLUSH || variant == VARIANT_FLUSH_LOCAL);
}

/* Whether the call is one at which the standard lets the target see, or publish, its own memory. */
static bool concerns_own_memory(const struct call *call, const struct window *window) {
    int64_t target = call->event.field[FIELD_PEER];
    switch (call->operation->variant) {
    case VARIANT_START:
    case VARIANT_COMPLETE:
    case VARIANT_FLUSH:
    case VARIANT_FLUSH_LOCAL:
        return false;
    default:
        return target == ANY || target == window->rank;
    }
}

static void sync_describe(struct call *call) {
    struct window *window = call->subject = mpi_window(abi_handle(call_argument(call, ROLE_WIN)));
    if (!call_takes(call, ROLE_PEER))
        call->event.field[FIELD_PEER] = ANY;
    if (window && concerns_own_memory(call, window))
        call->window = window->id;
    if (window && call_takes(call, ROLE_GROUP))
        mpi_add_group(&call->event, ROLE_MEMBERS, abi_handle(call_argument(call, ROLE_GROUP)));
}

FLATTEN static void sync_enter(struct call *call) {
    if (completes_accesses(call))
        each_list(call, call->event.field[FIELD_PEER], watch_list);
}

FLATTEN static void sync_exit(struct call *call) {
    if (completes_accesses(call) && call->result == 0)
        mpi_complete_accesses(call, call->event.field[FIELD_PEER]);
}

const struct handler mpi_sync_handler = {.describe = sync_describe, .enter = sync_enter, .exit = sync_exit};
