/* A list of one-sided accesses whose buffers the library owns until a flush, oldest first. A zeroed
 * backlog is empty. */
#ifndef VERBATIM_BACKLOG_H
#define VERBATIM_BACKLOG_H

#include "transfer.h"

struct backlog {
    struct transfer *first, *last;
    uint64_t added; /* counts all additions; a flush covers those made before it was called */
};

void backlog_add(struct backlog *backlog, struct transfer *transfer);

/* These apply to the accesses of one endpoint, or to all if `endpoint` is 0. `covered` is the value of
 * `added` when the flush was called. */
void backlog_watch(const struct backlog *backlog, int64_t endpoint);
void backlog_complete(struct backlog *backlog, uint64_t covered, int64_t endpoint, enum outcome outcome);

#endif
