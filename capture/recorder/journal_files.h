/* The files that hold this process's journal: the mapped ring, and the files that it is flushed to. */
#ifndef VERBATIM_JOURNAL_FILES_H
#define VERBATIM_JOURNAL_FILES_H

#include "../journal.h"
#include "recorder.h"

/* Creates the journal in the trace folder or in scratch, and returns its ring. */
struct journal_ring *journal_files_open(const char *folder);

const char *journal_name(void);

/* Writes bytes at a position in the journal. Returns NULL, or a message if disk space is short. Any other
 * failure stops the recorder. */
const char *journal_files_write(const void *bytes, size_t length, uint64_t position);

/* Truncates the journal at a position, or as near to it as the remaining chapters allow. Returns the new
 * end. */
uint64_t journal_files_cut(uint64_t position);

/* Writes the journal's last bytes at a position, and drops whatever followed. It returns false on a
 * failure, and never calls recorder_fail. */
bool journal_files_end(const void *bytes, size_t length, uint64_t position);

/* Reads the start of a journal that has no chapters, or returns NULL. It needs no lock. */
void *journal_files_copy(size_t length);

/* Starts a new file for the journal from that position on. */
void journal_files_start_chapter(uint64_t position);

/* Whether "verbatim check --follow" is reading the journals, or was when this journal began a chapter. */
bool journal_files_are_followed(void);

void journal_files_remove_ring(void);

/* Unmaps the ring and closes the files. It needs no lock. */
void journal_files_close(void);

#endif
