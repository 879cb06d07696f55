#ifndef VERBATIM_CONVERTER_H
#define VERBATIM_CONVERTER_H

#include "recorder.h"

/* Converts a finished journal to Parquet in a process of its own, and waits for it. */
void converter_run(const char *folder, const char *journal);

/* Discards, in the same way, the old chapters that a follower has verified or that pass the cap. */
bool converter_trim(const char *folder, const char *journal, int64_t max_size);

#endif
