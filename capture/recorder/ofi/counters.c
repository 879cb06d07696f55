/* Counters. A counter says how many operations have completed, but not which. So they are known to have
 * completed only once it has counted all that were posted. */
#include <errno.h>

#include "ofi.h"

/* The most transfers that wait for one counter. A program need never read a counter that it has bound. */
enum { MOST_AWAITED = 1 << 14 };

/* The total that the process's counters of remote writes have been seen to count. The lock guards it. */
static uint64_t remote_writes;
static atomic_bool endpoints_count_writes, regions_count_writes;

struct object *ofi_counter_of(const struct object *endpoint, enum counted kind) {
    while (!endpoint->endpoint.counters[kind] && endpoint->endpoint.parent)
        endpoint = endpoint->endpoint.parent;
    return endpoint->endpoint.counters[kind];
}

bool ofi_counter_shows_completion(const struct object *counter) {
    return counter && !counter->counter.counts_more;
}

void ofi_bind_counter(struct object *counter, const struct object *to, uint64_t flags) {
    if (flags & (FI_REMOTE_READ | FI_REMOTE_WRITE))
        counter->counter.counts_more = true;
    if (flags & (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ))
        counter->counter.counts_other_than_remote_writes = true;
    if (flags & FI_REMOTE_WRITE && !counter->nested)
        *(to->class == OBJECT_REGION ? &regions_count_writes : &endpoints_count_writes) = true;
}

void ofi_counter_expect(struct object *counter, struct transfer *transfer) {
    if (transfer && ofi_counter_shows_completion(counter))
        backlog_add(&counter->counter.backlog, transfer);
    else
        counter->counter.backlog.added++;
}

/* A program that posts again after reading a partial count may be reusing the buffers of the operations
 * that were counted. So that many of the oldest transfers are abandoned, as are any beyond MOST_AWAITED. */
void ofi_counter_posted(struct object *object, bool was_accepted) {
    struct counter *counter = &object->counter;
    counter->refused += !was_accepted;
    uint64_t added = counter->backlog.added,
             counted = counter->seen > counter->settled ? counter->seen + counter->refused : 0;
    backlog_complete(&counter->backlog, MAX(MIN(counted, added - 1), added - MIN(added, MOST_AWAITED)), 0,
                     OUTCOME_ABANDONED);
}

void ofi_counter_abandon(struct object *counter) {
    backlog_complete(&counter->counter.backlog, UINT64_MAX, 0, OUTCOME_ABANDONED);
}

static void complete_all(struct counter *counter) {
    struct backlog *backlog = &counter->backlog;
    counter->settled = counter->seen;
    for (struct transfer *transfer = backlog->first; transfer; transfer = transfer->same_target)
        transfer_complete(transfer, (struct journal_completion){.bytes = -1, .tag = transfer->source_tag});
    backlog_complete(backlog, UINT64_MAX, 0, OUTCOME_DONE);
}

/* Reading. */

static bool waits(const struct call *call) { return call->event.operation == OPERATION_fi_cntr_wait; }

/* How many operations the call shows to have completed. A wait shows its threshold, or 0 if it failed. */
static uint64_t counted_by(const struct call *call) {
    const struct ofi_call *layer_call = ofi_call_of(call);
    const struct counter *counter = &layer_call->object->counter;
    if (waits(call) && (int)layer_call->returned != 0)
        return 0;
    int64_t counted = (waits(call) ? call->arguments[1] : (uint64_t)layer_call->returned) - counter->offset;
    return MAX(counted, 0);
}

static bool found_nothing(const struct call *call) {
    return counted_by(call) <= ofi_call_of(call)->object->counter.seen &&
           (call->nested || !ofi_regions_changed());
}

static void read_describe(struct call *call) { call->may_observe_any_window = true; }

static void read_exit(struct call *call) {
    struct object *object = ofi_call_of(call)->object;
    struct counter *counter = &object->counter;
    uint64_t counted = counted_by(call), posted = counter->backlog.added - counter->refused;
    if (counted <= counter->seen) {
        call->result = call->failed_poll ? 0 : -EAGAIN;
        return;
    }
    bool counts_writes_twice = endpoints_count_writes && regions_count_writes;
    if (counter->counts_more && !counter->counts_other_than_remote_writes && !counts_writes_twice &&
        !call->nested)
        call->event.field[FIELD_HANDLE] = remote_writes += counted - counter->seen;
    counter->seen = counted;
    counter->counts_more |= counted > posted;
    if (!ofi_counter_shows_completion(object))
        ofi_counter_abandon(object);
    else if (counted == posted)
        complete_all(counter);
}

static ssize_t read_counter(struct ofi_call *layer_call) {
    static const struct handler handler = {
        .describe = read_describe, .exit = read_exit, .found_nothing = found_nothing};
    ofi_enter(layer_call, &handler);
    layer_call->returned = ofi_forward(layer_call->next, layer_call->call.arguments);
    call_leave(&layer_call->call);
    return layer_call->returned;
}

/* Adding and setting. The offset moves before the counter does, so that another thread's read can only
 * count too few. */

static void add_describe(struct call *call) {
    ofi_call_of(call)->object->counter.offset += call->arguments[1];
}

static ssize_t add(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = add_describe};
    return ofi_call(layer_call, &handler);
}

static void set_describe(struct call *call) {
    const uint64_t *before = call->subject;
    ofi_call_of(call)->object->counter.offset += call->arguments[1] - *before;
}

/* A counter must be at rest when it is set, so it still has the value that is read here. */
static ssize_t set(struct ofi_call *layer_call) {
    static const struct handler handler = {.describe = set_describe};
    uint64_t before = ofi_forward(ofi_original(layer_call->object->fid, TABLE_OWN, COUNTER_READ),
                                  layer_call->call.arguments);
    layer_call->call.subject = &before;
    return ofi_call(layer_call, &handler);
}

OFI_HOOK(read, fi_cntr_read, TABLE_OWN, COUNTER_READ, read_counter)
OFI_HOOK(wait, fi_cntr_wait, TABLE_OWN, COUNTER_WAIT, read_counter)
OFI_HOOK(add, fi_cntr_add, TABLE_OWN, COUNTER_ADD, add)
OFI_HOOK(set, fi_cntr_set, TABLE_OWN, COUNTER_SET, set)

ssize_t ofi_open_counter(struct ofi_call *layer_call) {
    static const struct hooks hooks = {6,
                                       {[COUNTER_READ] = hook_read,
                                        [COUNTER_WAIT] = hook_wait,
                                        [COUNTER_ADD] = hook_add,
                                        [COUNTER_SET] = hook_set}};
    const int *events = (const int *)layer_call->call.arguments[1];
    if (ofi_call(layer_call, NULL) != 0 || (events && *events != FI_CNTR_EVENTS_COMP))
        return layer_call->returned;
    struct object *counter =
        ofi_adopt(*(struct fid **)layer_call->call.arguments[2], OBJECT_COUNTER, layer_call->object);
    if (counter) {
        counter->hooks[TABLE_OWN] = &hooks;
        ofi_wrap(counter);
    }
    return 0;
}
