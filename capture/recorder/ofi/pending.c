/* Works out which operation an entry of a completion queue completes. An entry names only a context, which
 * may be null, or be that of several operations at once:
 * 1. The candidates are the pending operations with that context whose side, kind and tag fit the entry.
 * 2. If there is one, or if the entry points into the buffer of a multi-receive, that is the operation.
 * 3. Otherwise the transfers of all candidates are ended, and the oldest is taken off the list. */
#include "pending.h"

#include <errno.h>
#include <stdlib.h>

#include "../cached_malloc.h"

static struct map *map_of(const struct pending *pending) {
    return &pending->endpoint->endpoint.sides[pending->side].queue->queue.pending;
}

struct pending *ofi_expect(struct pending described) {
    struct pending *pending = cached_malloc(sizeof *pending);
    *pending = described;
    pending->next = map_get(map_of(pending), pending->context);
    map_put(map_of(pending), pending->context, pending);
    ofi_hold(pending->endpoint);
    return pending;
}

static void end_transfer(struct pending *pending, struct journal_completion completion) {
    if (!pending->transfer)
        return;
    transfer_complete(pending->transfer, completion);
    transfer_release(pending->transfer);
    pending->transfer = NULL;
}

static void end_as(struct pending *pending, enum outcome outcome) {
    end_transfer(pending, (struct journal_completion){.outcome = outcome, .bytes = -1, .tag = pending->tag});
}

void ofi_withdraw(struct object *queue, word context, const struct pending *wanted) {
    struct map *map = &queue->queue.pending;
    struct pending *first = map_get(map, context), **link = &first;
    while (*link && *link != wanted)
        link = &(*link)->next;
    struct pending *pending = *link;
    if (!pending)
        return;
    *link = pending->next;
    if (first)
        map_put(map, context, first);
    else
        map_remove(map, context);
    end_as(pending, OUTCOME_CANCELLED);
    ofi_release(pending->endpoint);
    cached_free(pending);
}

static bool belongs_to(const struct object *endpoint, const struct object *closed) {
    while (endpoint && endpoint != closed)
        endpoint = endpoint->endpoint.parent;
    return endpoint;
}

static void drop_from(struct object *queue, const struct object *closed) {
    const struct map *map = &queue->queue.pending;
    struct pending **dropped = NULL;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < map->capacity; i++)
        for (struct pending *pending = map->slots[i].value; pending; pending = pending->next) {
            if (!belongs_to(pending->endpoint, closed))
                continue;
            if (count == capacity)
                dropped = recorder_resize(dropped, capacity = 2 * capacity + 16, sizeof *dropped);
            dropped[count++] = pending;
        }
    for (size_t i = 0; i < count; i++) {
        if (dropped[i]->side == SIDE_SEND)
            end_as(dropped[i], OUTCOME_ABANDONED);
        ofi_withdraw(queue, dropped[i]->context, dropped[i]);
    }
    free(dropped);
}

/* What was posted through an alias belongs to its endpoint, and outlives the alias. */
void ofi_drop_pending(struct object *endpoint) {
    for (enum side side = SIDE_SEND; !endpoint->endpoint.is_alias && side <= SIDE_RECV; side++)
        if (endpoint->endpoint.sides[side].queue)
            drop_from(endpoint->endpoint.sides[side].queue, endpoint);
    for (enum counted kind = 0; kind < COUNTED_LIMIT; kind++)
        if (endpoint->endpoint.counters[kind])
            ofi_counter_abandon(endpoint->endpoint.counters[kind]);
}

static bool may_end(const struct fi_entry *entry, const struct pending *pending, bool has_tag) {
    uint64_t flags = entry->flags;
    if (flags & FI_REMOTE_WRITE) /* in this mode, a write that carries data uses up a receive */
        return pending->side == SIDE_RECV && pending->endpoint->endpoint.mode & FI_RX_CQ_DATA;
    if (flags & (FI_REMOTE_READ | FI_COLLECTIVE))
        return false;
    if (flags == FI_MULTI_RECV)
        return pending->is_multi_recv;
    bool is_access = pending->kind & (FI_RMA | FI_ATOMIC);
    if (flags & (FI_RMA | FI_ATOMIC))
        return is_access;
    bool has_side = flags & (FI_SEND | FI_RECV), has_kind = flags & (FI_MSG | FI_TAGGED);
    bool fits_side = !has_side || flags & (pending->side == SIDE_SEND ? FI_SEND : FI_RECV);
    bool fits_kind = !has_kind || flags & pending->kind;
    bool compares_tags = has_tag && pending->kind == FI_TAGGED && pending->side == SIDE_RECV;
    return fits_side && fits_kind && (!compares_tags || ((entry->tag ^ pending->tag) & pending->mask) == 0);
}

/* Returns the oldest operation that the entry may complete, and counts all that it may. */
static struct pending *choose(struct pending *first, const struct fi_entry *entry, bool has_tag, int *count) {
    struct pending *oldest = NULL;
    *count = 0;
    for (struct pending *pending = first; pending; pending = pending->next)
        if (may_end(entry, pending, has_tag))
            oldest = pending, ++*count;
    return oldest;
}

/* Ends every candidate's transfer, since the program may now reuse any of their buffers. A send's source
 * is still as it was sent, so it counts as done. But no destination or target is known to be the one that
 * is complete, so those are abandoned. */
static void end_all_candidates(struct pending *first, const struct fi_entry *entry, bool has_tag) {
    for (struct pending *pending = first; pending; pending = pending->next) {
        if (!may_end(entry, pending, has_tag) || pending->is_multi_recv)
            continue;
        ofi_root(pending->endpoint)->endpoint.loses_messages |= pending->side == SIDE_RECV;
        bool is_send = pending->side == SIDE_SEND && pending->kind & (FI_MSG | FI_TAGGED);
        end_as(pending, is_send ? OUTCOME_DONE : OUTCOME_ABANDONED);
    }
}

static struct journal_completion completion_of(const struct pending *pending,
                                               const struct fi_error_entry *ended, enum fi_format format) {
    const struct fi_entry *entry = &ended->entry;
    enum outcome outcome = ended->error == ECANCELED || entry->flags & FI_REMOTE_WRITE ? OUTCOME_CANCELLED
                           : ended->error == FI_ETRUNC                                 ? OUTCOME_TRUNCATED
                           : ended->error                                              ? OUTCOME_FAILED
                                                                                       : OUTCOME_DONE;
    struct journal_completion completion = {.outcome = outcome, .bytes = -1, .tag = pending->tag};
    if (pending->side == SIDE_SEND || (outcome != OUTCOME_DONE && outcome != OUTCOME_TRUNCATED))
        return completion;
    if (format == FORMAT_TAGGED && pending->kind == FI_TAGGED)
        completion.tag = entry->tag;
    else if (pending->mask != UINT64_MAX)
        completion.outcome = OUTCOME_ABANDONED;
    if (format >= FORMAT_MESSAGE)
        completion.bytes = entry->length + ended->overflow;
    return completion;
}

static bool holds(const struct iovec *room, const struct fi_entry *entry) {
    size_t offset = entry->buffer - (uintptr_t)room->iov_base;
    return room->iov_base && offset <= room->iov_len && entry->length <= room->iov_len - offset;
}

static bool carries_data(const struct object *queue, const struct fi_error_entry *ended,
                         enum fi_format format) {
    bool can_carry = format >= FORMAT_DATA && queue->domain.data_size > 0;
    bool has_data = ended->entry.flags & FI_REMOTE_CQ_DATA &&
                    (ended->entry.flags & FI_REMOTE_WRITE || !queue->domain.omits_data_flag);
    return can_carry && !ended->error && has_data;
}

struct arrival ofi_take_entry(struct object *queue, const struct fi_error_entry *ended,
                              enum fi_format format) {
    const struct fi_entry *entry = &ended->entry;
    struct pending *first = map_get(&queue->queue.pending, entry->context);
    /* The tag is used only to choose among several, so that a lone receive which got a wrong tag is still
     * completed. */
    bool has_tag = format == FORMAT_TAGGED && first && first->next && !ended->error;
    int candidates;
    struct pending *pending = choose(first, entry, has_tag, &candidates);
    struct arrival arrival = {.has_data = carries_data(queue, ended, format), .data = entry->data};
    if (arrival.has_data && entry->flags & FI_REMOTE_WRITE) {
        arrival.operation = OPERATION_ofi_remote_data;
        arrival.object = ofi_hold(queue);
    }
    if (!pending)
        return arrival;
    for (struct pending *other = first; other; other = other->next)
        if (other->is_multi_recv && entry->length > 0 && holds(&other->room, entry) &&
            may_end(entry, other, has_tag))
            pending = other, candidates = 1;
    if (candidates > 1)
        end_all_candidates(first, entry, has_tag);

    bool is_last = !pending->is_multi_recv || entry->flags & FI_MULTI_RECV || ended->error == ECANCELED;
    bool has_message = !ended->error && entry->flags & FI_RECV && (entry->length > 0 || !is_last);
    if (pending->room.iov_base && has_message && !arrival.object) {
        arrival.operation = OPERATION_ofi_multi_receive;
        arrival.object = ofi_hold(pending->endpoint);
        arrival.place = (struct iovec){(void *)entry->buffer, entry->length};
        arrival.is_in_room = holds(&pending->room, entry);
    }
    bool ends_receive = pending->side == SIDE_RECV && pending->transfer && pending->transfer->active;
    if (ends_receive && arrival.has_data)
        ofi_keep_data(pending->transfer->id, SIDE_COMPARE, entry->data, queue);
    if (is_last) {
        end_transfer(pending, completion_of(pending, ended, format));
        ofi_withdraw(queue, entry->context, pending);
    }
    return arrival;
}
