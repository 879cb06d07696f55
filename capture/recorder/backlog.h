/* Accesses whose buffers the library keeps until a flush, oldest first. A zeroed backlog is empty. */
#ifndef VERBATIM_BACKLOG_H
#define VERBATIM_BACKLOG_H

#include "transfer.h"

struct backlog {
    struct transfer *first, *last;
    uint64_t added; /* a flush covers those that were added before it was called */
};

void backlog_add(struct backlog *backlog, struct transfer *transfer);

/* These take those of one endpoint, or with 0 all. */
void backlog_watch(const struct backlog *backlog, int64_t endpoint);
void backlog_complete(struct backlog *backlog, uint64_t covered, int64_t endpoint, enum outcome outcome);

#endif
