/* Appends records to this process's journal. */
#ifndef VERBATIM_JOURNAL_WRITER_H
#define VERBATIM_JOURNAL_WRITER_H

#include "../journal.h"
#include "recorder.h"

void journal_open(const char *folder);
const char *journal_name(void);

/* Returns room for the body of a record of at most JOURNAL_RING_BYTES / 2. */
void *journal_reserve(enum journal_record type, size_t length);

/* Appends a record of any size, whose body is a head of whole words and then a tail. */
void journal_append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                    size_t tail_length);

__attribute__((format(printf, 2, 3))) void journal_note(const char *key, const char *format, ...);

/* How many bytes have been appended. While it stands still, the last record can be amended. */
uint64_t journal_position(void);

/* Makes what has been appended visible to readers, even if the process is killed. */
void journal_commit(void);

/* Moves everything to the trace folder, where other machines can read it. */
void journal_flush(void);

void journal_close(void);
void journal_abandon(const char *cause);

/* Lets go of the journal in the child of a fork. It needs no lock. */
void journal_detach(void);

#endif
