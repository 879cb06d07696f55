/* Tracks whether the program's other threads have run. If one ran during a call, it may have changed
 * memory, so a change proves nothing against the library. Threads that the library starts do not count. */
#ifndef VERBATIM_THREADS_H
#define VERBATIM_THREADS_H

#include "recorder.h"

/* Whether another thread, or the program's GPU work, may have run since a logical time. Call it after reading
 * the memory in question, so that the answer covers the read. */
bool threads_may_have_run(uint64_t since);

/* Call this at each entry. It reads the threads' clocks now and then, so that threads_may_have_run has an
 * earlier reading to compare with. */
void threads_notice_idle(void);

#endif
