/* Appends records to this process's journal. */
#ifndef VERBATIM_JOURNAL_WRITER_H
#define VERBATIM_JOURNAL_WRITER_H

#include "journal_files.h"

enum {
    JOURNAL_FINAL_NOTE = 1024, /* room that only the note saying why recording stopped may use */
    JOURNAL_RING_ROOM = JOURNAL_RING_BYTES - JOURNAL_FINAL_NOTE,
};

/* For the functions that are inline here. */
extern struct journal {
    struct journal_ring *ring;
    size_t used, room;
    int64_t flush_time; /* when the ring is to be emptied even if it is not full */
    int64_t aligned_flush_time, chapter;
} journal;

/* In the child of a fork, the journal starts as a copy of the parent's. */
void journal_open(const char *folder);

/* Appends a record of any size, whose body is a head of whole words and then a tail. */
void journal_append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                    size_t tail_length);

__attribute__((format(printf, 2, 3))) void journal_note(const char *key, const char *format, ...);

/* How many bytes have been appended. While it stands still, a failed poll's record can be amended. */
static inline uint64_t journal_position(void) { return journal.ring->base + journal.used; }

/* Makes what has been appended visible to readers, even if the process is killed. */
void journal_commit(void);

/* Moves everything to the journal's file, where other machines can read it. */
void journal_flush(void);

/* The program is about to have its launcher kill the job. */
void journal_prepare_for_abort(void);

/* Ends a step: commits, and flushes or starts a chapter if it is time to. */
void journal_end_step(void);

/* A step that writes only brief records ends without that, and cannot fail, if this was true. */
static inline bool journal_has_brief_room(void) {
    return journal.used + JOURNAL_BRIEF_ROOM <= journal.room && recorder.now < journal.flush_time;
}

/* A rank that flushes keeps its peers waiting, so ranks had better flush at once: at the same tick of
 * their machine's clock, just as each is about to wait anyway. */
static inline bool journal_flush_is_timely(void) {
    return recorder.now >= journal.aligned_flush_time && journal.used >= JOURNAL_RING_BYTES / 8;
}

static inline uint64_t *journal_next_record(void) { return (uint64_t *)(journal.ring->bytes + journal.used); }

/* Appends a short record of whole words, and returns its body in the ring. */
static inline void *journal_write(enum journal_record type, const void *body, size_t length) {
    if (journal.used + 8 + length > JOURNAL_RING_ROOM)
        journal_flush();
    uint64_t *record = journal_next_record(), first = length << JOURNAL_LENGTH_SHIFT | type, sum = first;
#pragma GCC unroll 8
    for (size_t i = 0; i < length / 8; i++) {
        uint64_t word = ((const uint64_t *)body)[i];
        record[1 + i] = word;
        sum ^= word;
    }
    record[0] = first | journal_check(sum);
    journal.used += 8 + length;
    return record + 1;
}

/* Takes a word of the last record out of its check, so that it can be amended. */
static inline void journal_exempt(void *body, uint64_t word) {
    ((uint64_t *)body)[-1] ^= journal_check(word);
}

/* Commits a brief record at the end of the ring, whose words after the first are filled in. */
static inline void journal_commit_brief(uint64_t first, size_t words) {
    uint64_t *record = journal_next_record(), sum = first;
    for (size_t i = 1; i < words; i++)
        sum ^= record[i];
    record[0] = first | journal_check(sum);
    journal.used += 8 * words;
    __atomic_store_n(&journal.ring->end, journal_position(), __ATOMIC_RELEASE);
}

void journal_close(void);

/* Ends the journal with the cause. */
void journal_abandon(const char *cause);

/* Lets go of the journal in the child of a fork. Returns whether a copy of its first `inherited`
 * bytes was kept for journal_open. It needs no lock. */
bool journal_detach(uint64_t inherited);

#endif
