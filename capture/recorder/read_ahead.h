/* Makes the reads of GPU memory that a boundary needs for its messages and collectives together, with one
 * wait. */
#ifndef VERBATIM_READ_AHEAD_H
#define VERBATIM_READ_AHEAD_H

#include "transfer.h"

enum moment { MOMENT_POST, MOMENT_WAIT, MOMENT_COMPLETION };

/* Only the time that the reads take depends on these. Transfers may be NULL. */
void read_ahead_buffer(const struct buffer *buffer, enum moment moment);
void read_ahead_transfers(struct transfer *const *transfers, int64_t count, enum moment moment);

#endif
