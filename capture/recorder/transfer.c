#include "transfer.h"

#include <string.h>

#include "../digest.h"
#include "allocation.h"
#include "cached_malloc.h"
#include "observe.h"
#include "read_ahead.h"
#include "reduction_evidence.h"
#include "site.h"
#include "window_snapshot.h"

/* MAX_WATCHED pending transfers are reread at a call. MAX_LATE completed ones are each reread LATE_READS
 * times. A call site counts as new, and gets more evidence, for its first NEW_SITE_USES transfers. */
enum { MAX_WATCHED = 16, MAX_LATE = 16, LATE_READS = 8, NEW_SITE_USES = 64 };

struct transfer_list transfers_active;

static struct late {
    struct transfer *transfer;
    int reads_left;
} late[MAX_LATE];
static int late_count, next_late;

struct transfer *transfer_create(void) {
    struct transfer *transfer = cached_malloc(sizeof *transfer);
    clear_memory(transfer, sizeof *transfer);
    transfer->references = 1;
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++) {
        struct buffer *buffer = &transfer->buffers[side];
        buffer->side = side;
        buffer->target_offset = -1;
    }
    return transfer;
}

NOINLINE FLATTEN static void destroy(struct transfer *transfer) {
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        if (buffer_exists(&transfer->buffers[side]))
            buffer_release(&transfer->buffers[side]);
    cached_free(transfer);
}

void transfer_release(struct transfer *transfer) {
    transfer->references--;
    if (transfer->references <= 0)
        destroy(transfer);
}

bool transfer_reuse(struct transfer *transfer) {
    if (transfer->references > 1)
        return false;
    transfer->references++;
    transfer->same_handle = NULL;
    transfer->claimed_by = NULL;
    return true;
}

/* Writes three lists, whose roles are consecutive from `counts`: the segments' counts, displacements and
 * types. */
NOINLINE static void describe_listed(const struct buffer *buffer, struct event *event, enum role counts) {
    for (int list = 0; list < 3; list++) {
        int64_t *values = event_add_list(event, counts + list, buffer->segment_count);
        for (int64_t i = 0; i < buffer->segment_count; i++) {
            const struct segment *segment = &buffer->listed[i];
            values[i] = list == 0   ? segment->count
                        : list == 1 ? (int64_t)(segment->address - buffer->first.address)
                                    : (segment->type ? segment->type->id : 0);
        }
    }
}

/* Fills in the five consecutive fields of one side, from the field `address` on. */
static void describe(const struct buffer *buffer, struct event *event, enum journal_field address,
                     enum role counts) {
    const struct segment *first = &buffer->first;
    const struct allocation *allocation =
        buffer->size > 0 ? allocation_find(buffer->listed ? first->address : segment_low(first)) : NULL;
    int64_t *fields = &event->field[address];
    fields[0] = first->address;
    fields[1] = first->count;
    fields[2] = first->type ? first->type->id : 0;
    fields[3] = buffer->segment_count;
    fields[4] = allocation ? allocation->id : 0;
    if (buffer->listed)
        describe_listed(buffer, event, counts);
}

NOINLINE FLATTEN void transfer_describe(struct transfer *transfer, struct event *event) {
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        if (buffer_exists(&transfer->buffers[side])) {
            buffer_measure(&transfer->buffers[side]);
            transfer->buffers[side].operator= event->field[FIELD_OPERATOR];
        }
    describe(&transfer->buffers[SIDE_SEND], event, FIELD_SEND_ADDRESS, ROLE_SEND_COUNTS);
    describe(&transfer->buffers[SIDE_RECV], event, FIELD_RECV_ADDRESS, ROLE_RECV_COUNTS);
}

void transfer_describe_value(struct event *event, enum side side, const struct layout *type) {
    int64_t fields[] = {0, 1, type->id, 1, 0};
    memcpy(&event->field[side == SIDE_SEND ? FIELD_SEND_ADDRESS : FIELD_RECV_ADDRESS], fields, sizeof fields);
}

void transfer_keep_value(int64_t owner, enum side side, const void *bytes, int64_t size,
                         enum budget_kind budget) {
    if (recorder.level != LEVEL_NONE && size > 0)
        evidence_write(&(struct journal_snapshot){.owner = owner,
                                                  .side = side,
                                                  .marks = side == SIDE_RECV ? MARK_FINAL : MARK_INITIAL,
                                                  .length = size,
                                                  .digest = digest_bytes(bytes, size, 0),
                                                  .data = evidence_keep_copy(bytes, size, budget)});
}

void transfer_set_id(struct transfer *transfer, const struct event *event) {
    transfer->id = event->seq;
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        transfer->buffers[side].owner = event->seq;
    const struct buffer *source = &transfer->buffers[SIDE_SEND];
    uint64_t digest;
    if (transfer->persistent && source->size > 0 && recorder.level != LEVEL_NONE)
        observe_again(source, MARK_AT_INIT, BUDGET_CONTEXT, TRUST_NONE, &digest);
}

static void unlink_active(struct transfer *transfer) {
    *(transfer->previous_active ? &transfer->previous_active->next_active : &transfers_active.first) =
        transfer->next_active;
    if (transfer->next_active)
        transfer->next_active->previous_active = transfer->previous_active;
    transfer->previous_active = transfer->next_active = NULL;
    transfers_active.count--;
    transfers_active.unseen_writers -= transfer->writes_unseen;
}

static void link_active(struct transfer *transfer) {
    transfer->previous_active = NULL;
    transfer->next_active = transfers_active.first;
    if (transfer->next_active)
        transfer->next_active->previous_active = transfer;
    transfers_active.first = transfer;
    transfers_active.count++;
    transfers_active.unseen_writers += transfer->writes_unseen;
}

NOINLINE static void forget_late(struct late *entry) {
    transfer_release(entry->transfer);
    entry->transfer = NULL;
    late_count--;
}

void transfer_start(struct transfer *transfer, const struct event *event) {
    if (transfer->active)
        return;
    for (int i = 0; transfer->persistent && late_count > 0 && i < MAX_LATE; i++)
        if (late[i].transfer == transfer)
            forget_late(&late[i]);
    transfer->active = true;
    transfer->cancelled = false;
    transfer->references++;
    transfer->partitions.ready = transfer->partitions.digest = 0;
    if (!transfer->nested)
        link_active(transfer);
    transfer->site = event->site;
    bool new_site = !transfer->nested && event->site->uses++ < NEW_SITE_USES;
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++) {
        struct buffer *buffer = &transfer->buffers[side];
        if (buffer->size == 0 || transfer->arrived)
            continue;
        buffer->sampling.seed++;
        if (side == SIDE_SEND && transfer->partitions.count > 0)
            buffer->seen.known = false; /* the program owns it until every partition is ready */
        else
            buffer_begin(buffer, transfer->blocking, new_site);
    }
    struct buffer *source = &transfer->buffers[SIDE_SEND], *destination = &transfer->buffers[SIDE_RECV];
    if (destination->sampling.includes_own_operand && source->size > REDUCTION_KEPT_WHOLE)
        reduction_keep_operand(source, destination);
    /* Arrival is not watched for a collective, whose data comes from several ranks or in several rounds. */
    bool has_one_source = transfer->has_status || transfer->one_sided;
    if (destination->size > 0 && has_one_source && !transfer->blocking)
        arrival_await(&transfer->arrival, destination);
    if (transfer->one_sided)
        window_snapshot_refill(source->size + destination->size);
}

static void watch_side(struct transfer *transfer, enum side side, enum urgency urgency) {
    if (transfer->buffers[side].size > 0)
        buffer_watch(&transfer->buffers[side], urgency);
}

void transfer_watch(struct transfer *transfer, enum urgency urgency) {
    if (!transfer->active || (urgency == WATCH_IF_CHEAP && !evidence_has_spare_reads()))
        return;
#pragma GCC unroll 3
    for (enum side side = SIDE_SEND; side <= SIDE_COMPARE; side++)
        watch_side(transfer, side, urgency);
}

FLATTEN void transfer_watch_arrival(struct transfer *transfer) {
    bool has_arrived = arrival_notice(&transfer->arrival, &transfer->buffers[SIDE_RECV]);
    if (has_arrived)
        buffer_watch(&transfer->buffers[SIDE_RECV], WATCH_ALWAYS);
}

/* Adds a completed transfer to those that are reread for late data, in place of the oldest. */
static void watch_late(struct transfer *transfer) {
    if (!evidence_has_spare_reads() && transfer->buffers[SIDE_SEND].memory < MEMORY_MANAGED)
        return;
    struct late *entry = &late[next_late++ % MAX_LATE];
    next_late %= MAX_LATE;
    if (entry->transfer)
        forget_late(entry);
    transfer->references++;
    *entry = (struct late){transfer, LATE_READS};
    late_count++;
}

static void end_destination(struct transfer *transfer, int64_t received) {
    struct buffer *destination = &transfer->buffers[SIDE_RECV];
    if (!buffer_was_just_read(destination))
        arrival_notice(&transfer->arrival, destination);
    buffer_end(destination, received);
}

static void observe_end(struct transfer *transfer, int64_t received) {
    if (vendor_any_loaded)
        read_ahead_transfers(&transfer, 1, MOMENT_COMPLETION);
    if (transfer->nested) /* nested calls do not advance the logical time, so force a new reading */
        transfer->buffers[SIDE_SEND].seen.logical_time = 0;
    bool is_on_host = transfer->buffers[SIDE_SEND].memory == MEMORY_HOST;
    if (!transfer->blocking || !is_on_host || evidence_has_spare_reads())
        watch_side(transfer, SIDE_SEND, transfer->blocking ? WATCH_IF_CHEAP : WATCH_ALWAYS);
    watch_side(transfer, SIDE_COMPARE, WATCH_ALWAYS);
    struct buffer *destination = &transfer->buffers[SIDE_RECV];
    if (destination->size > 0)
        end_destination(transfer, received < 0 ? destination->size : received);
    if (transfer->nested)
        return;
    /* Data may still arrive if the destination has not changed at all, or if the operation is one-sided. */
    if (destination->size > 0 && !destination->seen.changed && !transfer->one_sided) {
        transfer->buffers[SIDE_SEND].seen.known = false;
        watch_late(transfer);
    } else if (transfer->one_sided &&
               (recorder.level == LEVEL_DIGEST || evidence_keeps_bytes(BUDGET_CONTEXT))) {
        watch_late(transfer);
    }
}

/* The transfers that completed in this call. They stay on the active list until the call ends, because one
 * may have written the guard bytes of another. */
static struct transfer *completed;

void transfer_complete(struct transfer *transfer, struct journal_completion completion) {
    if (!transfer->active)
        return;
    if (completion.outcome == OUTCOME_DONE)
        observe_end(transfer, completion.bytes);
    else if (completion.outcome == OUTCOME_ABANDONED && !transfer->nested)
        recorder.hidden_writers |= transfer->buffers[SIDE_RECV].size > 0;
    completion.request = transfer->id;
    event_complete(completion);
    transfer->active = false;
    transfer->arrival.size = 0;
    transfer->next_completed = completed;
    completed = transfer;
}

void transfers_retire(void) {
    while (completed) {
        struct transfer *transfer = completed;
        completed = transfer->next_completed;
        if (!transfer->nested)
            unlink_active(transfer);
        transfer_release(transfer);
    }
}

void transfers_watch(void) {
    if (transfers_active.count > MAX_WATCHED)
        return;
    for (struct transfer *transfer = transfers_active.first; transfer && evidence_has_spare_reads();
         transfer = transfer->next_active)
        transfer_watch(transfer, WATCH_IF_CHEAP);
}

NOINLINE FLATTEN void transfers_watch_guard_bytes_and_arrival(void) {
    struct transfer *transfer = transfers_active.first;
    for (int left = MAX_WATCHED; transfer && left > 0; transfer = transfer->next_active, left--) {
        if (!transfer->active)
            continue;
        transfer_watch_beside_source(transfer);
        if (transfer->buffers[SIDE_RECV].size > 0) {
            buffer_watch_guard_bytes(&transfer->buffers[SIDE_RECV]);
            transfer_watch_arrival(transfer);
        }
    }
}

bool transfers_have_late(void) { return late_count > 0; }

NOINLINE void transfers_watch_late(void) {
    for (struct late *entry = late; late_count > 0 && entry < late + MAX_LATE; entry++) {
        if (!entry->transfer)
            continue;
        bool source = buffer_watch_late(&entry->transfer->buffers[SIDE_SEND]);
        bool destination = buffer_watch_late(&entry->transfer->buffers[SIDE_RECV]);
        entry->reads_left--;
        if ((!source && !destination) || entry->reads_left == 0)
            forget_late(entry);
    }
}
