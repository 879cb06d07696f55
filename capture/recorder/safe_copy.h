/* Copies memory of the program's that may be unmapped or protected. Where a plain load would crash the
 * job, the copy stops short. */
#ifndef VERBATIM_SAFE_COPY_H
#define VERBATIM_SAFE_COPY_H

#include "recorder.h"
#include "recoverable_copy.h"

/* Call it once in each process, a forked child too, before any copy. */
void safe_copy_start(void);

/* Copies runs of memory one after the other, and returns whether all could be read. */
bool safe_gather(void *to, const struct runs *list, size_t count);

/* Returns how many bytes came before the first that cannot be read. So that a word which a peer is updating
 * is not torn, give `to` the alignment of `from`. */
size_t safe_copy(void *to, uintptr_t from, size_t length);

#endif
