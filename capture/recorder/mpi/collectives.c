/* Works out which buffers a collective uses on this rank, and how they are cut into segments. */
#include "../window_snapshot.h"
#include "mpi.h"

/* This rank's part in one collective call. */
struct collective {
    struct call *call;
    const struct comm *comm;
    struct buffer *source, *destination;
    int64_t peers; /* the size of the remote group, or of the only group */
    /* A leaf exchanges data with the root. That is every rank of an intracommunicator, the root too; but
     * in an intercommunicator only the ranks of the other group. */
    bool is_root, is_leaf, in_place;
};

/* Lists the segments of a "v" or "w" collective. The roles of its displacements and datatypes follow that
 * of its counts. Displacements count extents, or bytes if each segment has its own datatype. */
NOINLINE static void list_segments(struct buffer *buffer, const struct call *call, enum role counts) {
    enum role displacements = counts + 1, types = counts + 2;
    bool typed = call_takes(call, types);
    int64_t count = buffer->segment_count;
    buffer->listed = cached_calloc(count, sizeof *buffer->listed);
    buffer->unknown = !mpi_array_readable(call, counts, count) ||
                      !mpi_array_readable(call, displacements, count) ||
                      (typed && !mpi_array_readable(call, types, count));
    int64_t scale = buffer->first.type ? buffer->first.type->extent : 1;
    for (int64_t i = 0; i < count && !buffer->unknown; i++) {
        struct segment *segment = &buffer->listed[i];
        segment->count = mpi_item(call, counts, i);
        segment->address = buffer->first.address + mpi_item(call, displacements, i) * scale;
        segment->type = typed ? mpi_type(abi_handle_at(call_argument(call, types), i)) : buffer->first.type;
    }
}

/* Sets a buffer from the send or the receive arguments, with a segment for each of `count` peers. */
NOINLINE static void set_segments(struct buffer *buffer, const struct call *call, enum side arguments,
                                  int64_t count) {
    if (count == 0)
        return;
    mpi_set_buffer(buffer, call, arguments);
    buffer->segment_count = count;
    enum role counts = arguments == SIDE_SEND ? ROLE_SEND_COUNTS : ROLE_RECV_COUNTS;
    if (call_takes(call, counts))
        list_segments(buffer, call, counts);
}

/* In place, a rank's contribution is its own segment of the destination. */
static void set_contribution(const struct collective *c) {
    if (!c->in_place)
        return mpi_set_buffer(c->source, c->call, SIDE_SEND);
    c->source->segment_count = 1;
    if (c->comm->rank < c->destination->segment_count && c->destination->first.type)
        c->source->first = buffer_segment(c->destination, c->comm->rank);
}

/* A reduction has one count and one datatype, which are decoded as those of the receive side. */
static void set_operand(const struct collective *c) {
    mpi_set_buffer(c->source, c->call, SIDE_RECV);
    if (!c->in_place)
        c->source->first.address = call_argument(c->call, ROLE_SEND_BUFFER);
}

/* A reduce-scatter's source is cut into one share for each rank, and the destination is this rank's share. */
NOINLINE static void set_shares(const struct collective *c) {
    struct call *call = c->call;
    int64_t count = c->comm->size, rank = c->comm->rank;
    bool listed = call_takes(call, ROLE_SHARES);
    if (listed && !mpi_array_readable(call, ROLE_SHARES, count)) {
        c->source->unknown = c->destination->unknown = true;
        return;
    }
    int64_t *starts = c->source->sampling.share_starts = cached_calloc(count + 1, sizeof *starts);
    int64_t *shares = listed ? event_add_list(&call->event, ROLE_SHARES, count) : NULL;
    for (int64_t i = 0; i < count; i++)
        starts[i + 1] =
            starts[i] + (listed ? shares[i] = mpi_item(call, ROLE_SHARES, i) : c->source->first.count);
    c->source->first.count = starts[count];
    c->source->is_in_out = c->in_place; /* the destination's guard bytes end inside the source */
    c->destination->first.count = starts[rank + 1] - starts[rank];
    c->source->sampling.share_count = c->destination->sampling.share_count = count;
    c->source->sampling.items = c->destination->sampling.items = starts[count];
    c->destination->sampling.share = rank;
    event_add(&call->event, ROLE_FIRST, starts[rank]);
}

/* On rank 0 the result of MPI_Exscan is undefined, so it has no destination there, though the library may
 * still write the buffer. */
static void set_reduction(const struct collective *c, enum variant variant) {
    if (variant != VARIANT_REDUCE || c->is_leaf)
        set_operand(c);
    if (variant == VARIANT_REDUCE ? c->is_root : variant != VARIANT_EXSCAN || c->comm->rank > 0)
        mpi_set_buffer(c->destination, c->call, SIDE_RECV);
    if (variant == VARIANT_REDUCE_SCATTER)
        set_shares(c);
    bool user_defined = c->call->event.field[FIELD_OPERATOR] == OPERATOR_USER;
    c->call->transfer->writes_unseen = user_defined || (variant == VARIANT_EXSCAN && c->comm->rank == 0);
    c->source->sampling.wanted = c->destination->sampling.wanted = !user_defined;
    c->source->sampling.has_one_receiver = c->destination->sampling.has_one_receiver =
        variant == VARIANT_REDUCE || variant == VARIANT_REDUCE_SCATTER;
    c->destination->sampling.includes_own_operand =
        !c->comm->remote_size && (variant == VARIANT_ALLREDUCE || (variant == VARIANT_REDUCE && c->is_root));
}

static void set_buffers(const struct collective *c, enum variant variant) {
    const struct call *call = c->call;
    switch (variant) {
    case VARIANT_BARRIER:
        return;
    case VARIANT_BROADCAST:
        c->source->is_in_out = true;
        return set_segments(c->is_root ? c->source : c->destination, call, SIDE_RECV,
                            c->is_root || c->is_leaf);
    case VARIANT_GATHER:
        set_segments(c->destination, call, SIDE_RECV, c->is_root ? c->peers : 0);
        return c->is_leaf ? set_contribution(c) : (void)0;
    case VARIANT_SCATTER:
        /* Nobody receives the root's own block in place, so a folded digest would not add up. */
        if (c->is_root && call_argument(call, ROLE_RECV_BUFFER) == abi.in_place)
            c->source->fold_rank = NO_PEER;
        set_segments(c->source, call, SIDE_SEND, c->is_root ? c->peers : 0);
        return set_segments(c->destination, call, SIDE_RECV,
                            c->is_leaf && call_argument(call, ROLE_RECV_BUFFER) != abi.in_place);
    case VARIANT_ALLGATHER:
        set_segments(c->destination, call, SIDE_RECV, c->peers);
        c->destination->fold_rank = ANY;
        return set_contribution(c);
    case VARIANT_ALLTOALL:
        set_segments(c->source, call, c->in_place ? SIDE_RECV : SIDE_SEND, c->peers);
        return set_segments(c->destination, call, SIDE_RECV, c->peers);
    case VARIANT_NEIGHBOR_ALLGATHER:
    case VARIANT_NEIGHBOR_ALLTOALL:
        c->source->fold_rank = c->destination->fold_rank = NO_PEER;
        set_segments(c->source, call, SIDE_SEND,
                     MIN(c->comm->destinations.count, variant == VARIANT_NEIGHBOR_ALLGATHER ? 1 : INT64_MAX));
        return set_segments(c->destination, call, SIDE_RECV, c->comm->sources.count);
    default:
        return set_reduction(c, variant);
    }
}

FLATTEN static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct comm *comm = call->subject = mpi_comm(abi_handle(call_argument(call, ROLE_COMM)));
    if (call->operation->variant == VARIANT_BARRIER && call->operation->form == FORM_BLOCKING)
        call->window = EVERY_WINDOW;
    if (!comm) {
        recorder.hidden_writers = true;
        return;
    }
    int64_t root = call->event.field[FIELD_PEER];
    struct collective collective = {
        .call = call,
        .comm = comm,
        .source = &transfer->buffers[SIDE_SEND],
        .destination = &transfer->buffers[SIDE_RECV],
        .peers = comm->remote_size ? comm->remote_size : comm->size,
        .is_root = root == (comm->remote_size ? THIS_ROOT : comm->rank),
        .is_leaf = root >= 0,
        .in_place =
            call_takes(call, ROLE_SEND_BUFFER) && call_argument(call, ROLE_SEND_BUFFER) == abi.in_place,
    };
    collective.source->fold_rank = collective.destination->fold_rank = comm->rank;
    collective.source->read_once = collective.in_place;
    set_buffers(&collective, call->operation->variant);
    call->event.field[FIELD_FLAGS] = collective.in_place ? FLAG_IN_PLACE : 0;
    transfer_describe(transfer, &call->event);
}

/* Sets the seed that chooses which elements of a reduction are sampled. All members get the same seed,
 * since they have all called as many collectives on the communicator. */
static void set_seed(struct call *call) {
    struct comm *comm = call->subject;
    struct buffer *buffers = call->transfer->buffers;
    if (comm)
        buffers[SIDE_SEND].sampling.seed = buffers[SIDE_RECV].sampling.seed = 3 * ++comm->collectives;
}

static void leave(struct call *call) {
    if (call->transfer->active)
        transfer_watch_beside_source(call->transfer);
    mpi_posted(call);
}

const struct handler mpi_collective_handler = {
    .describe = describe, .per_call = set_seed, .enter = mpi_post, .exit = leave};
