/* Sends, receives and probes. */
#include "../map.h"
#include "../pack.h"
#include "mpi.h"

static void set_partitions(struct transfer *transfer, struct buffer *buffer, const struct call *call) {
    transfer->partitions.count = mpi_scalar(call, ROLE_PARTITIONS);
    buffer->first.count = transfer->partitions.count * mpi_scalar(call, ROLE_COUNT);
    transfer->has_status = buffer->may_be_short = false;
}

static void flag_if_overtaking_is_allowed(struct call *call) {
    if (!mpi_any_comm_allows_overtaking || !call_takes(call, ROLE_COMM))
        return;
    const struct comm *comm = mpi_comm(abi_handle(call_argument(call, ROLE_COMM)));
    if (comm && comm->allows_overtaking)
        call->event.field[FIELD_FLAGS] |= FLAG_RELAXED;
}

FLATTEN static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct buffer *source = &transfer->buffers[SIDE_SEND], *destination = &transfer->buffers[SIDE_RECV];
    int64_t *field = call->event.field;
    bool replaces = call->operation->variant == VARIANT_REPLACE;
    /* A matched receive names the probe that returned its message. Without a known probe it gets no
     * buffer. */
    if (call_takes(call, ROLE_MESSAGE)) {
        field[FIELD_HANDLE] = mpi_take_message(mpi_handle_at(call, ROLE_MESSAGE));
        field[FIELD_SOURCE] = field[FIELD_HANDLE] ? ANY : NO_PEER;
    }
    if (call_takes(call, ROLE_PEER) && field[FIELD_PEER] != NO_PEER)
        mpi_set_buffer(source, call, replaces ? SIDE_RECV : SIDE_SEND);
    if (call_takes(call, ROLE_RECV_BUFFER) && field[FIELD_SOURCE] != NO_PEER) {
        mpi_set_buffer(destination, call, SIDE_RECV);
        transfer->has_status = destination->may_be_short = true;
        transfer->vague_status = call_takes(call, ROLE_PEER) && call->operation->form == FORM_NONBLOCKING;
        transfer->source = field[FIELD_SOURCE];
        transfer->source_tag = call_takes(call, ROLE_MESSAGE) ? ANY : field[FIELD_SOURCE_TAG];
    }
    /* A receive from MPI_PROC_NULL is marked, so that its status is checked. */
    bool has_unknown_message = call_takes(call, ROLE_MESSAGE) && field[FIELD_SOURCE] == NO_PEER &&
                               mpi_handle_at(call, ROLE_MESSAGE) != abi_predefined("MPI_MESSAGE_NO_PROC");
    if (call->operation->kind == KIND_MESSAGE && field[FIELD_SOURCE] == NO_PEER && !has_unknown_message)
        transfer->source = NO_PEER;
    if (call->operation->kind == KIND_PARTITIONED)
        set_partitions(transfer, call_takes(call, ROLE_PEER) ? source : destination, call);
    source->read_once = replaces;
    field[FIELD_FLAGS] = replaces ? FLAG_IN_PLACE : 0;
    flag_if_overtaking_is_allowed(call);
    transfer_describe(transfer, &call->event);
}

FLATTEN static void update_tags(struct call *call) {
    /* A call without a descriptor has had its tags decoded already. */
    if (!call->event.descriptor)
        return;
    mpi_decode_tags(call);
    if (call->transfer->has_status)
        call->transfer->source_tag = call->event.field[FIELD_SOURCE_TAG];
}

const struct handler mpi_message_handler = {
    .describe = describe, .per_call = update_tags, .enter = mpi_post, .exit = mpi_posted};

/* The seq of the matched probe that returned each MPI_Message. */
static struct map messages;

int64_t mpi_take_message(word handle) { return (intptr_t)map_remove(&messages, handle); }

static void probe_enter(struct call *call) { mpi_keep_statuses(call, 1); }

static void probe_exit(struct call *call) {
    if (call->result != 0 || call->failed_poll)
        return;
    if (call->event.field[FIELD_SOURCE] == NO_PEER)
        return mpi_check_null_status(call->event.seq, call->statuses);
    static const struct transfer any_receive = {.has_status = true, .source = ANY, .source_tag = ANY};
    struct journal_completion found = mpi_read_status(&any_receive, call->statuses, 0);
    found.request = call->event.seq;
    found.outcome = OUTCOME_MATCHED;
    journal_write(RECORD_COMPLETION, &found, sizeof found);
    if (call_takes(call, ROLE_MESSAGE))
        map_put(&messages, mpi_handle_at(call, ROLE_MESSAGE), (void *)call->event.seq);
}

const struct handler mpi_probe_handler = {.describe = flag_if_overtaking_is_allowed,
                                          .per_call = mpi_decode_tags,
                                          .enter = probe_enter,
                                          .exit = probe_exit};

static uint64_t partition_digest(const struct transfer *transfer, int64_t partition) {
    const struct buffer *source = &transfer->buffers[SIDE_SEND];
    int64_t size = source->size / transfer->partitions.count;
    uint64_t digest = 0;
    if (recorder.level != LEVEL_NONE && partition >= 0 && partition < transfer->partitions.count)
        pack_digest(&source->first, partition * size, size, 0, TRUST_IN_USE, &digest);
    return digest;
}

/* Takes the snapshot of a partitioned send's source, once its last partition is ready. If a partition has
 * changed since it was marked ready, what was sent is not known, and a second snapshot without a digest
 * says so. */
static void observe_partitions(struct transfer *transfer) {
    uint64_t digest = 0;
    for (int64_t partition = 0; partition < transfer->partitions.count; partition++)
        digest += partition_digest(transfer, partition);
    struct buffer *source = &transfer->buffers[SIDE_SEND];
    buffer_begin(source, false, true);
    if (digest != transfer->partitions.digest)
        evidence_write(
            &(struct journal_snapshot){.owner = transfer->id, .length = source->size, .data = NO_DATA});
}

static void ready_describe(struct call *call) {
    call->transfer = mpi_request(abi_handle(call_argument(call, ROLE_REQUEST)));
    if (call->transfer)
        event_add(&call->event, ROLE_REQUESTS, call->transfer->id);
}

static void ready_enter(struct call *call) {
    struct transfer *transfer = call->transfer;
    if (!transfer || !transfer->active || transfer->partitions.count <= 0)
        return;
    size_t count;
    const int64_t *listed = event_list(&call->event, ROLE_INDICES, &count);
    int64_t first = mpi_scalar(call, ROLE_FIRST);
    if (!call_takes(call, ROLE_INDICES))
        count = call_takes(call, ROLE_LAST) ? MAX(mpi_scalar(call, ROLE_LAST) - first + 1, 0) : 1;
    for (size_t i = 0; i < count; i++)
        transfer->partitions.digest += partition_digest(transfer, listed ? listed[i] : first + (int64_t)i);
    transfer->partitions.ready += count;
    if (count > 0 && transfer->partitions.ready == transfer->partitions.count)
        observe_partitions(transfer);
}

const struct handler mpi_ready_handler = {.describe = ready_describe, .enter = ready_enter};
