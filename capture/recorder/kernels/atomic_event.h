/* Writes an atomic of a kernel or a host thread to the journal. */
#ifndef VERBATIM_KERNELS_ATOMIC_EVENT_H
#define VERBATIM_KERNELS_ATOMIC_EVENT_H

#include "../../atomics/log.h"
#include "../event.h"

/* `device` is the handle of a kernel's log, and `ticket` the atomic's position in that; both are 0 for the
 * host. The source file may be NULL. */
void atomic_event_write(const struct verbatim_atomic *atomic, const char *file, int64_t device,
                        uint64_t ticket);

/* How many atomics have been written. */
uint64_t atomic_event_count(void);

void atomic_event_add_pair(struct event *event, enum role role, int64_t first, int64_t second);

#endif
