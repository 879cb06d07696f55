/* Works out which buffers a call uses on this rank, and what to read of them before and after. */
#include <stdlib.h>
#include <string.h>

#include "../allocation.h"
#include "../cached_malloc.h"
#include "../device/device.h"
#include "../device/gpu.h"
#include "../safe_copy.h"
#include "nccl.h"

enum { FIRST_FP8 = 10, SCALAR_ON_DEVICE = 0 };

#define LONGEST_BUFFER (1L << 48)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* A source or a destination: `segments` adjacent segments of `count` elements. In RCCL's all-to-all of
 * varying sizes, two lists give the segments instead. */
struct extent {
    uintptr_t start;
    int64_t count, segments;
    const int64_t *counts, *offsets;
};

struct buffers {
    struct layout *type;
    struct extent sides[SIDE_RECV + 1];
};

/* RCCL's fp8 has the format of the GPU, which is "fnuz" on the MI300 series. Returns false if the format
 * is not known. */
static bool find_fp8(const struct nccl_comm *comm, bool *is_fnuz) {
    char name[256] = "";
    struct vendor_scope scope;
    if (comm->vendor != VENDOR_HIP || !comm->gpu)
        return true;
    vendor_enter(comm->gpu->vendor, &scope);
    comm->gpu->vendor->device_name(name, sizeof name - 1, comm->place.ordinal);
    vendor_leave(&scope);
    *is_fnuz = strstr(name, "MI30") || strstr(name, "MI32");
    return *is_fnuz || strstr(name, "MI35");
}

static struct layout *type_of(unsigned code, bool is_fnuz) {
    static const char *const names[] = {
        "int8_t", "uint8_t", "int32_t",  "uint32_t",    "int64_t",     "uint64_t",        "float16",
        "float",  "double",  "bfloat16", "float8_e4m3", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"};
    static struct layout *known[LENGTH(names)];
    if (code > FIRST_FP8 + 1)
        return NULL;
    code += is_fnuz ? 2 : 0;
    return known[code] = known[code] ?: layout_named(names[code]);
}

static void leave_factor(struct call *call) {
    struct nccl_comm *comm = nccl_call_of(call)->comm;
    const struct layout *type = type_of(call_argument(call, ROLE_SEND_TYPE), false);
    if (call->result != 0 || !comm || !type)
        return;
    unsigned handle = *(const unsigned *)call_argument(call, ROLE_HANDLE);
    struct nccl_factor *factor = map_get(&comm->factors, handle) ?: recorder_allocate(1, sizeof *factor);
    map_put(&comm->factors, handle, factor);
    *factor = (struct nccl_factor){0};
    if ((int)call_argument(call, ROLE_OPTIONS) == SCALAR_ON_DEVICE)
        factor->on_device = call_argument(call, ROLE_ADDRESS);
    else
        memcpy(&factor->value, (const void *)call_argument(call, ROLE_ADDRESS), type->size);
}

const struct handler nccl_factor_handler = {.exit = leave_factor};

static enum operator operator_of(const struct call *call, const struct nccl_comm *comm) {
    static const enum operator predefined[] = {OPERATOR_SUM, OPERATOR_PROD, OPERATOR_MAX, OPERATOR_MIN,
                                               OPERATOR_AVG};
    unsigned handle = call_argument(call, ROLE_OP);
    if (!call_takes(call, ROLE_OP))
        return OPERATOR_NONE;
    if (handle < LENGTH(predefined))
        return predefined[handle];
    return map_get(&comm->factors, handle) ? OPERATOR_PREMUL_SUM : OPERATOR_USER;
}

/* Adds one side's lists of counts, byte offsets and types to the event. Returns false if the program's
 * lists cannot be read, or are not valid. */
static bool list_segments(struct call *call, enum role counts, int64_t ranks, const struct layout *type) {
    for (enum role role = counts; role <= counts + 1; role++) {
        int64_t *values = event_add_list(&call->event, role, ranks);
        bool is_valid =
            safe_copy(values, call_argument(call, role), ranks * sizeof *values) == ranks * sizeof *values;
        for (int64_t i = 0; i < ranks; i++) {
            is_valid &= (uint64_t)values[i] < LONGEST_BUFFER;
            values[i] *= role == counts ? 1 : type->size;
        }
        if (!is_valid)
            return false;
    }
    int64_t *types = event_add_list(&call->event, counts + 2, ranks);
    for (int64_t i = 0; i < ranks; i++)
        types[i] = type->id;
    return true;
}

static bool set_listed(struct buffers *buffers, struct call *call, int64_t ranks) {
    static const enum role counts[] = {[SIDE_SEND] = ROLE_SEND_COUNTS, [SIDE_RECV] = ROLE_RECV_COUNTS};
    size_t earlier_args = call->event.arg_count, length;
    if (!list_segments(call, ROLE_SEND_COUNTS, ranks, buffers->type) ||
        !list_segments(call, ROLE_RECV_COUNTS, ranks, buffers->type)) {
        call->event.arg_count = earlier_args;
        return false;
    }
    for (enum side side = SIDE_SEND; side <= SIDE_RECV; side++) {
        buffers->sides[side].counts = event_list(&call->event, counts[side], &length);
        buffers->sides[side].offsets = event_list(&call->event, counts[side] + 1, &length);
    }
    return true;
}

static void set_collective(struct buffers *buffers, const struct call *call, const struct nccl_comm *comm) {
    struct extent *source = &buffers->sides[SIDE_SEND], *destination = &buffers->sides[SIDE_RECV];
    bool is_root = (int)call_argument(call, ROLE_PEER) == comm->rank;
    source->segments = destination->segments = 1;
    switch (call->operation->variant) {
    case VARIANT_REDUCE:
        destination->segments = is_root;
        break;
    case VARIANT_REDUCE_SCATTER:
        source->count *= comm->size;
        break;
    case VARIANT_BROADCAST:
        source->start = call_takes(call, ROLE_SEND_BUFFER) ? source->start : destination->start;
        source->segments = is_root;
        destination->segments = !is_root || source->start != destination->start;
        break;
    case VARIANT_ALLGATHER:
        destination->segments = comm->size;
        break;
    case VARIANT_GATHER:
        destination->segments = is_root ? comm->size : 0;
        break;
    case VARIANT_SCATTER:
        source->segments = is_root ? comm->size : 0;
        break;
    case VARIANT_ALLTOALL:
        source->segments = destination->segments = comm->size;
        break;
    default:
        break;
    }
}

static void describe_side(struct event *event, enum journal_field first, const struct extent *extent,
                          const struct layout *type) {
    if (extent->segments == 0)
        return;
    const struct allocation *allocation = allocation_find(extent->start);
    int64_t fields[] = {extent->start, extent->count, type->id, extent->segments,
                        allocation ? allocation->id : 0};
    memcpy(&event->field[first], fields, sizeof fields);
}

static bool is_in_place(const struct buffers *buffers) {
    const struct extent *source = &buffers->sides[SIDE_SEND], *destination = &buffers->sides[SIDE_RECV];
    uintptr_t source_end = source->start + source->segments * source->count * buffers->type->size;
    uintptr_t destination_end =
        destination->start + destination->segments * destination->count * buffers->type->size;
    return MAX(source->start, destination->start) < MIN(source_end, destination_end);
}

static struct reading *add_reading(struct nccl_work *work, bool after, struct reading reading) {
    struct reading *added = &work->readings[after][work->reading_counts[after]++];
    *added = reading;
    return added;
}

static void read_side(struct nccl_work *work, const struct buffers *buffers, enum side side, uint64_t seed) {
    const struct extent *extent = &buffers->sides[side];
    enum variant variant = operations[work->event.operation].variant;
    int64_t all_shares = variant == VARIANT_REDUCE_SCATTER ? work->comm->size : 1;
    struct reading reading = {.start = extent->start,
                              .length = extent->count * buffers->type->size,
                              .segments = extent->segments,
                              .side = side,
                              .fold_rank =
                                  variant == VARIANT_ALLGATHER && side == SIDE_RECV ? ANY : work->comm->rank,
                              .type = buffers->type,
                              .operator= work->event.field[FIELD_OPERATOR],
                              .shares = side == SIDE_SEND ? all_shares : 1,
                              .all_shares = all_shares,
                              .seed = seed};
    if (!extent->counts && extent->segments > 0)
        add_reading(work, side == SIDE_RECV, reading);
    for (int64_t i = 0; extent->counts && i < extent->segments; i++) {
        reading.start = extent->start + extent->offsets[i];
        reading.length = extent->counts[i] * buffers->type->size;
        reading.segments = 1;
        reading.first_segment = i;
        add_reading(work, side == SIDE_RECV, reading);
    }
}

/* Sources are read before the work and destinations after it. A source is also read again afterwards,
 * since another of the program's streams may be writing it, and only a second reading shows that. */
static void plan_readings(struct nccl_work *work, const struct buffers *buffers,
                          const struct nccl_factor *factor, uint64_t seed) {
    bool is_listed = buffers->sides[SIDE_SEND].counts;
    for (int after = 0; after < 2; after++)
        work->readings[after] = recorder_allocate(is_listed ? work->comm->size : 2, sizeof(struct reading));
    read_side(work, buffers, SIDE_SEND, seed);
    read_side(work, buffers, SIDE_RECV, seed);
    if (work->reading_counts[false] > 0 && !is_listed && !is_in_place(buffers))
        add_reading(work, true, work->readings[false][0])->repeats = &work->readings[false][0];
    if (factor && factor->on_device) {
        add_reading(work, false,
                    (struct reading){.start = factor->on_device,
                                     .length = buffers->type->size,
                                     .segments = 1,
                                     .side = SIDE_COMPARE,
                                     .is_factor = true});
    } else if (factor) {
        work->host_factor = factor->value;
        work->host_factor_size = buffers->type->size;
    }
}

/* Gives a work its sequence number, by which the checker matches it. Collectives match by their order on
 * the communicator, and messages by their order between two ranks. Calls that go into graphs are counted
 * apart, since they run at other times. */
static int64_t take_number(struct nccl_work *work, const struct call *call) {
    bool is_message = call->operation->kind == KIND_MESSAGE,
         receives = is_message && call_takes(call, ROLE_SOURCE);
    uint64_t peer = is_message ? (uint32_t)call_argument(call, receives ? ROLE_SOURCE : ROLE_PEER) + 1L : 0;
    work->counter = (peer << 2 | receives << 1 | work->in_graph) + 1;
    return nccl_count(&work->comm->counters, work->counter, 1);
}

static bool find_buffers(struct buffers *buffers, struct call *call, const struct nccl_comm *comm) {
    unsigned code = call_argument(call, ROLE_SEND_TYPE);
    int64_t count = call_argument(call, ROLE_COUNT);
    bool is_fnuz = false, has_arithmetic = code < FIRST_FP8 || find_fp8(comm, &is_fnuz);
    *buffers = (struct buffers){type_of(code, is_fnuz),
                                {[SIDE_SEND] = {.start = call_argument(call, ROLE_SEND_BUFFER),
                                                .count = count,
                                                .segments = call_takes(call, ROLE_SEND_BUFFER)},
                                 [SIDE_RECV] = {.start = call_argument(call, ROLE_RECV_BUFFER),
                                                .count = count,
                                                .segments = call_takes(call, ROLE_RECV_BUFFER)}}};
    if (!buffers->type || count < 0 || count > LONGEST_BUFFER / comm->size)
        return false;
    call->event.field[FIELD_OPERATOR] =
        has_arithmetic || !call_takes(call, ROLE_OP) ? operator_of(call, comm) : OPERATOR_USER;
    if (call->operation->kind == KIND_COLLECTIVE)
        set_collective(buffers, call, comm);
    return !call_takes(call, ROLE_SEND_COUNTS) || set_listed(buffers, call, comm->size);
}

static struct event copy_of(const struct event *event) {
    struct event copy = *event;
    copy.args = memcpy(cached_malloc(event->arg_count * sizeof(int64_t)), event->args,
                       event->arg_count * sizeof(int64_t));
    copy.arg_capacity = event->arg_count;
    return copy;
}

struct nccl_work *nccl_work_of(struct call *call) {
    struct nccl_comm *comm = nccl_call_of(call)->comm;
    struct event *event = &call->event;
    struct buffers buffers;
    nccl_name_comm(event, comm);
    event->field[FIELD_FLAGS] = FLAG_QUEUED | FLAG_UNFOLLOWED;
    /* The library skips an empty operation, so the members need not agree on it. */
    if (call->operation->kind == KIND_UNMODELLED ||
        (call_takes(call, ROLE_COUNT) && call_argument(call, ROLE_COUNT) == 0))
        return NULL;
    device_refresh();
    if (!comm || !comm->gpu || !find_buffers(&buffers, call, comm)) {
        event->field[FIELD_SEND_SEGMENTS] = 1; /* a buffer of no known type */
        return NULL;
    }
    struct nccl_work *work = recorder_allocate(1, sizeof *work);
    work->comm = comm;
    work->stream = stream_identify_at(comm->vendor, (void *)call_argument(call, ROLE_STREAM), comm->place);
    work->in_graph = stream_is_building_graph(&work->stream);
    event->field[FIELD_STREAM] = work->stream.id;
    event->field[FIELD_PEER] = (int)call_argument(call, ROLE_PEER);
    event->field[FIELD_SOURCE] = (int)call_argument(call, ROLE_SOURCE);
    event->field[FIELD_FLAGS] = is_in_place(&buffers) ? FLAG_IN_PLACE : 0;
    describe_side(event, FIELD_SEND_ADDRESS, &buffers.sides[SIDE_SEND], buffers.type);
    describe_side(event, FIELD_RECV_ADDRESS, &buffers.sides[SIDE_RECV], buffers.type);

    int64_t number = take_number(work, call);
    work->event = *event;
    bool has_factor = event->field[FIELD_OPERATOR] == OPERATOR_PREMUL_SUM;
    plan_readings(work, &buffers,
                  has_factor ? map_get(&comm->factors, (unsigned)call_argument(call, ROLE_OP)) : NULL,
                  3 * number);
    if (call->operation->variant == VARIANT_REDUCE_SCATTER)
        event_add(event, ROLE_FIRST, comm->rank * buffers.sides[SIDE_RECV].count);
    if (work->in_graph)
        event_add(event, ROLE_INDEX, number);
    event_add(event, ROLE_KEY, work->in_graph ? 0 : number); /* last, since a graph's runs overwrite it */
    work->event = copy_of(event);
    event->field[FIELD_FLAGS] |= FLAG_QUEUED | (work->in_graph ? FLAG_UNFOLLOWED : 0);
    return work;
}

void nccl_works_free(struct nccl_work *works, bool were_launched) {
    for (struct nccl_work *work = works, *next; work; work = next) {
        next = work->next;
        if (!were_launched)
            nccl_count(&work->comm->counters, work->counter, -1);
        cached_free(work->event.args);
        free(work->readings[0]);
        free(work->readings[1]);
        free(work);
    }
}
