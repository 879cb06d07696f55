#ifndef VERBATIM_CONVERTER_H
#define VERBATIM_CONVERTER_H

#include "recorder.h"

/* Starts the journal's guard, which copies its ring to the tail file. It also tells a "verbatim record" that
 * wraps this one rank which journal is its own, which that could otherwise find out only by listing those of
 * the whole job. */
void converter_start(const char *journal, const char *ring, const char *tail, bool is_first_here);

/* Converts a finished journal to Parquet in a process of its own and waits for it, unless a parent will. */
void converter_finish(const char *folder, const char *journal);

/* Discards the old chapters that a follower has checked or that pass the cap, in a process of its own. It
 * waits for that only to keep to a cap. */
bool converter_trim(const char *folder, const char *journal, int64_t max_size);

#endif
