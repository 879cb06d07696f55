/* Keeps the journals from taking disk space that the job may need for its own results. */
#ifndef VERBATIM_DISK_SPACE_H
#define VERBATIM_DISK_SPACE_H

#include "recorder.h"

/* Notes how much is free beside an open file of the journal. The ranks that share its disk tell each other of
 * a shortage by touching the file `notice`. */
void disk_space_start(int journal, const char *notice);

/* Whether a journal must not grow to that size: because the job's journals would take more than they leave,
 * or because another rank has run short. */
bool disk_space_is_short(int journal, uint64_t size);

/* Tells the other ranks, which would otherwise fill the space that this one gives back. */
void disk_space_announce_shortage(void);

#endif
