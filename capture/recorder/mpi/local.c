/* MPI_Pack, MPI_Unpack and MPI_Reduce_local, as transfers within one process. */
#include "mpi.h"

static int64_t position(const struct call *call) {
    word pointer = call_argument(call, ROLE_POSITION);
    if (!memory_readable(pointer, sizeof(int), TRUST_IN_USE))
        return -1;
    return call->operation->large_count ? *(const int64_t *)pointer : *(const int *)pointer;
}

/* The packed side is the bytes from the current position on, as many as the typed side has. */
static void set_packing(struct call *call, enum side typed_side) {
    enum side packed_side = typed_side == SIDE_SEND ? SIDE_RECV : SIDE_SEND;
    struct buffer *typed = &call->transfer->buffers[typed_side],
                  *packed = &call->transfer->buffers[packed_side];
    mpi_set_buffer(typed, call, typed_side);
    mpi_set_buffer(packed, call, packed_side);
    int64_t start = position(call), size = segment_size(&typed->first);
    event_add(&call->event, ROLE_POSITION, start);
    packed->unknown = !typed->first.type || start < 0 || size > packed->first.count - start;
    packed->first = (struct segment){packed->first.address + start, size, mpi_type_byte()};
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    if (call->operation->variant == VARIANT_REDUCE) {
        /* The destination is also the second operand, which is recorded as the compared side. */
        for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++) {
            mpi_set_buffer(&transfer->buffers[side], call, SIDE_RECV);
            transfer->buffers[side].sampling =
                (struct sampling){.wanted = true, .seed = recorder.logical_time};
        }
        transfer->buffers[SIDE_SEND].first.address = call_argument(call, ROLE_SEND_BUFFER);
        transfer->buffers[SIDE_COMPARE].read_once = true;
        transfer->writes_unseen = call->event.field[FIELD_OPERATOR] == OPERATOR_USER;
    } else {
        set_packing(call, call->operation->variant == VARIANT_PACK ? SIDE_SEND : SIDE_RECV);
    }
    transfer_describe(transfer, &call->event);
}

static void leave(struct call *call) {
    struct transfer *transfer = call->transfer;
    size_t length;
    const int64_t *start = event_list(&call->event, ROLE_POSITION, &length);
    /* The standard lets a library pack in a format of its own. If the position shows that it has, the
     * bytes cannot be compared. */
    if (start && call->result == 0 && position(call) - *start != transfer->buffers[SIDE_SEND].size)
        transfer_complete(transfer, (struct journal_completion){.outcome = OUTCOME_ABANDONED, .bytes = -1});
    mpi_posted(call);
}

const struct handler mpi_local_handler = {.describe = describe, .enter = mpi_post, .exit = leave};
