#ifndef VERBATIM_CONVERTER_H
#define VERBATIM_CONVERTER_H

/* Converts a finished journal to Parquet in a process of its own, and waits for it. */
void converter_run(const char *folder, const char *journal);

#endif
