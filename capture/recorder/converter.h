/* Starts the helper processes of a rank: verbatim-guard, and "verbatim collect". */
#ifndef VERBATIM_CONVERTER_H
#define VERBATIM_CONVERTER_H

#include "recorder.h"

/* Starts verbatim-guard, which copies the journal's ring to the tail file. If a "verbatim record" wraps
 * this one rank, it is also told the journal's name, which it could otherwise find only by listing the
 * journals of the whole job. */
void converter_start(const char *journal, const char *ring, const char *tail, bool is_first_here);

/* Converts a finished journal to Parquet in a separate process and waits for that, unless a parent will
 * convert it. */
void converter_finish(const char *folder, const char *journal);

/* Starts a process that discards the old chapters that a follower has checked or that exceed the size cap.
 * It waits for the process if there is a cap. */
bool converter_trim(const char *folder, const char *journal, int64_t max_size);

#endif
