/* Prefetches all the GPU memory that a call's entry or exit will read for its messages and collectives, so
 * that the host waits for the GPU only once. */
#ifndef VERBATIM_READ_AHEAD_H
#define VERBATIM_READ_AHEAD_H

#include "transfer.h"

enum moment { MOMENT_POST, MOMENT_WAIT, MOMENT_COMPLETION };

/* These affect only how long the reads take, not what is recorded. An item of `transfers` may be NULL. */
void read_ahead_buffer(const struct buffer *buffer, enum moment moment);
void read_ahead_transfers(struct transfer *const *transfers, int64_t count, enum moment moment);

#endif
