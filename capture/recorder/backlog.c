#include "backlog.h"

static void take_out(struct backlog *backlog, struct transfer *previous, struct transfer *transfer) {
    *(previous ? &previous->same_target : &backlog->first) = transfer->same_target;
    if (backlog->last == transfer)
        backlog->last = previous;
    transfer_release(transfer);
}

void backlog_add(struct backlog *backlog, struct transfer *transfer) {
    /* Drop completed accesses here, since a program that waits for each request may never flush. */
    while (backlog->first && !backlog->first->active)
        take_out(backlog, NULL, backlog->first);
    transfer->references++;
    transfer->returned_at = ++backlog->added;
    transfer->same_target = NULL;
    *(backlog->last ? &backlog->last->same_target : &backlog->first) = transfer;
    backlog->last = transfer;
}

void backlog_watch(const struct backlog *backlog, int64_t endpoint) {
    for (struct transfer *transfer = backlog->first; transfer; transfer = transfer->same_target)
        if (!endpoint || transfer->endpoint == endpoint)
            transfer_watch(transfer, WATCH_URGENTLY);
}

void backlog_complete(struct backlog *backlog, uint64_t covered, int64_t endpoint, enum outcome outcome) {
    struct transfer *previous = NULL, *next;
    for (struct transfer *transfer = backlog->first; transfer && transfer->returned_at <= covered;
         transfer = next) {
        next = transfer->same_target;
        if (endpoint && transfer->endpoint != endpoint) {
            previous = transfer;
            continue;
        }
        transfer_complete(transfer, (struct journal_completion){.outcome = outcome, .bytes = -1});
        take_out(backlog, previous, transfer);
    }
}
