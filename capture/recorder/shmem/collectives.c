/* Barriers and collectives. */
#include "../window_snapshot.h"
#include "shmem.h"

enum {
    MOST_COLLECTED = 1 << 20,
    SCRATCH_BYTES = 1024, /* no library's pSync or smallest pWrk is longer */
};

/* Lists pSync and pWrk, which the library may write, each as (window, offset, length). */
static void add_scratch(struct call *call, int64_t work_bytes) {
    static const enum role roles[] = {ROLE_SCRATCH, ROLE_WORK};
    int count = call_takes(call, ROLE_SCRATCH) + call_takes(call, ROLE_WORK);
    int64_t *runs = count ? event_add_list(&call->event, ROLE_SCRATCH, 3 * count) : NULL;
    for (int i = 0; i < count; i++) {
        struct place place = shmem_place(call_argument(call, roles[i]));
        *runs++ = place.window;
        *runs++ = place.offset;
        *runs++ = MIN(place.room, SCRATCH_BYTES + i * work_bytes);
    }
}

static void set_buffer(struct buffer *buffer, const struct call *call, int64_t segments) {
    bool sends = buffer->side == SIDE_SEND;
    buffer->segment_count = segments;
    if (segments > 0)
        buffer->first = (struct segment){call_argument(call, sends ? ROLE_SEND_BUFFER : ROLE_RECV_BUFFER),
                                         shmem_number(call, ROLE_COUNT),
                                         shmem_type(call, sends ? ROLE_SEND_STRIDE : ROLE_RECV_STRIDE)};
}

static void set_buffers(struct call *call, struct team *team) {
    struct buffer *source = &call->transfer->buffers[SIDE_SEND],
                  *destination = &call->transfer->buffers[SIDE_RECV];
    enum variant variant = call->operation->variant;
    bool is_root = variant == VARIANT_BROADCAST && shmem_number(call, ROLE_PEER) == team->rank;
    set_buffer(source, call,
               variant == VARIANT_ALLTOALL ? team->size : variant != VARIANT_BROADCAST || is_root);
    set_buffer(destination, call,
               variant == VARIANT_ALLTOALL || variant == VARIANT_ALLGATHER ? team->size : !is_root);
    source->fold_rank = team->rank;
    destination->fold_rank = variant == VARIANT_ALLGATHER ? ANY : team->rank;
    uintptr_t into = call_argument(call, ROLE_RECV_BUFFER);
    /* In a collect, only the other PEs know how much they contribute. So the destination is taken to reach
     * to the end of its object, up to a limit. */
    if (variant == VARIANT_COLLECT)
        destination->first.count =
            MIN(shmem_place(into).room, MOST_COLLECTED) / destination->first.type->size;
    source->read_once = source->segment_count && destination->segment_count && source->first.address == into;
    call->event.field[FIELD_FLAGS] = source->read_once ? FLAG_IN_PLACE : 0;
    source->sampling.wanted = destination->sampling.wanted = variant == VARIANT_ALLREDUCE;
    destination->sampling.includes_own_operand = variant == VARIANT_ALLREDUCE;
    source->sampling.seed = destination->sampling.seed = 3 * ++team->collectives;
    transfer_describe(call->transfer, &call->event);
    layout_release(source->first.type);
    layout_release(destination->first.type);
    if (is_root) /* some libraries write the root's destination too */
        event_add(&call->event, ROLE_RECV_BUFFER, into);
    add_scratch(call, source->size / 2);
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct team *team = shmem_team(call);
    transfer->blocking = true;
    call->event.field[FIELD_OBJECT] = team ? team->id : 0;
    call->event.field[FIELD_PEER] = shmem_number(call, ROLE_PEER);
    call->event.field[FIELD_OPERATOR] = call->operation->operator;
    call->may_observe_any_window = true;
    if (call->operation->variant == VARIANT_BARRIER) {
        call->window = EVERY_WINDOW;
        add_scratch(call, 0);
    } else if (team) {
        set_buffers(call, team);
    } else {
        recorder.hidden_writers = true;
    }
}

static void enter(struct call *call) {
    transfer_set_id(call->transfer, &call->event);
    transfer_start(call->transfer, &call->event);
    if (call->operation->flags & FLAG_QUIET)
        shmem_quiet_enter(call);
}

static void leave(struct call *call) {
    if (call->operation->flags & FLAG_QUIET)
        shmem_quiet_exit(call);
    transfer_complete(
        call->transfer,
        (struct journal_completion){.outcome = call->result ? OUTCOME_FAILED : OUTCOME_DONE, .bytes = -1});
    transfer_release(call->transfer);
}

const struct handler shmem_collective_handler = {.describe = describe, .enter = enter, .exit = leave};
