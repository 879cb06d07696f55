/* A call site makes much the same call each time, so an entry is written as its differences from the last
 * entry there. journal.h has the encoding. */
#ifndef VERBATIM_SHORT_ENTRY_H
#define VERBATIM_SHORT_ENTRY_H

#include "event.h"

/* Writes the entry of the next seq, `gap` nanoseconds after the last time in the journal. Returns false if it
 * needs a long record. */
bool short_entry_write(const struct event *event, uint32_t thread, uint64_t gap);

#endif
