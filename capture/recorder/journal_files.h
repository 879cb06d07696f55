/* The files that hold this process's journal: a mapped ring, and what it is emptied into. */
#ifndef VERBATIM_JOURNAL_FILES_H
#define VERBATIM_JOURNAL_FILES_H

#include "../journal.h"
#include "recorder.h"

/* Creates the journal in the trace folder or in scratch, and returns its ring. */
struct journal_ring *journal_files_open(const char *folder);

const char *journal_name(void);

/* Returns NULL, or in words the shortage of disk space that kept it from writing all. Any other failure stops
 * the recorder. */
const char *journal_files_write(const void *bytes, size_t length, uint64_t position);

/* Drops what follows a position, or as near to it as the chapters that are left go. Returns the new end. */
uint64_t journal_files_cut(uint64_t position);

/* Makes some bytes at a position the journal's last, if it can. It never stops the recorder. */
bool journal_files_end(const void *bytes, size_t length, uint64_t position);

/* Reads the start of a journal that has no chapters, or returns NULL. It needs no lock. */
void *journal_files_copy(size_t length);

/* Sends what is written from that position on to a new file. */
void journal_files_start_chapter(uint64_t position);

/* Whether "verbatim check --follow" is reading the journals, or was when this one began a chapter. */
bool journal_files_are_followed(void);

void journal_files_remove_ring(void);

/* It needs no lock. */
void journal_files_close(void);

#endif
