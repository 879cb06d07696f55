#ifndef VERBATIM_CONVERTER_H
#define VERBATIM_CONVERTER_H

#include "recorder.h"

/* Tells a "verbatim record" that wraps this one rank which journal is its own. It could otherwise find that
 * out only by listing those of the whole job. */
void converter_start(const char *journal);

/* Converts a finished journal to Parquet in a process of its own and waits for it, unless a parent will. */
void converter_finish(const char *folder, const char *journal);

/* Discards, in the same way, the old chapters that a follower has verified or that pass the cap. */
bool converter_trim(const char *folder, const char *journal, int64_t max_size);

#endif
