/* The program's other threads. One of them can change memory while another is inside the library, which then
 * proves nothing against the library; but only if it ran. Threads that the library starts do not count. */
#ifndef VERBATIM_THREADS_H
#define VERBATIM_THREADS_H

#include "recorder.h"

/* Whether another thread, or the program's GPU work, may have run since a boundary. Call it after the read
 * that it is to vouch for. */
bool threads_may_have_run(uint64_t since);

/* Call it at each entry, so that threads are known to be idle before anything depends on that. */
void threads_notice_idle(void);

#endif
