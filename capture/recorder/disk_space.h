/* Keeps the journals from taking disk space that the job may need for its own results. */
#ifndef VERBATIM_DISK_SPACE_H
#define VERBATIM_DISK_SPACE_H

#include "recorder.h"

/* Notes the free space on the disk of the open file `journal`. The ranks that share that disk tell each
 * other of a shortage by touching the file `notice`. */
void disk_space_start(int journal, const char *notice);

/* Whether the journal must not grow to that size: because the job's journals would take more space than
 * they leave free, or because another rank has run short. */
bool disk_space_is_short(int journal, uint64_t size);

/* Tells the other ranks, which would otherwise fill the space that this one gives back. */
void disk_space_announce_shortage(void);

#endif
