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
    size_t used;
    int64_t chapter;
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

/* A rank that flushes keeps its peers waiting, so ranks had better flush at once: at the same tick of
 * their machine's clock, just as each is about to wait anyway. */
bool journal_flush_is_timely(void);

static inline uint64_t *journal_next_record(void) { return (uint64_t *)(journal.ring->bytes + journal.used); }

/* Makes room for a record of up to so many words, and returns where it goes. */
static inline uint64_t *journal_reserve(size_t words) {
    if (journal.used > JOURNAL_RING_ROOM - 8 * words)
        journal_flush();
    return journal_next_record();
}

/* Appends the reserved record, whose words after the first are filled in and give `sum` when xored. */
static inline void journal_seal(uint64_t *record, uint64_t first, size_t words, uint64_t sum) {
    record[0] = first | journal_check(first ^ sum);
    journal.used += 8 * words;
}

/* Appends a record of a few whole words, and returns its body in the ring. */
static inline void *journal_write(enum journal_record type, const void *body, size_t length) {
    uint64_t *record = journal_reserve(1 + length / 8), sum = 0;
    for (size_t i = 0; i < length / 8; i++) {
        uint64_t word;
        __builtin_memcpy(&word, (const char *)body + 8 * i, sizeof word);
        record[1 + i] = word;
        sum ^= word;
    }
    journal_seal(record, length << JOURNAL_LENGTH_SHIFT | type, 1 + length / 8, sum);
    return record + 1;
}

/* Takes a word of the last record out of its check, so that it can be amended. */
static inline void journal_exempt(void *body, uint64_t word) {
    ((uint64_t *)body)[-1] ^= journal_check(word);
}

/* The bit fields of a short record, as they are added. */
struct short_fields {
    uint64_t bits, excess;
    int width;
};

static inline void short_fields_add(struct short_fields *fields, uint64_t value, int width) {
    fields->bits |= value << fields->width;
    fields->excess |= value >> width;
    fields->width += width;
}

/* Appends a short record, with a word of body unless that is NULL. Returns false if a field did not fit. */
static inline bool journal_write_short(enum journal_record type, const struct short_fields *fields,
                                       const uint64_t *body) {
    if (fields->excess)
        return false;
    uint64_t *record = journal_reserve(2), sum = body ? (record[1] = *body) : 0;
    journal_seal(record, fields->bits << JOURNAL_LENGTH_SHIFT | type, body ? 2 : 1, sum);
    return true;
}

void journal_close(void);

/* Ends the journal with the cause. */
void journal_abandon(const char *cause);

/* Lets go of the journal in the child of a fork. Returns whether a copy of its first `inherited`
 * bytes was kept for journal_open. It needs no lock. */
bool journal_detach(uint64_t inherited);

#endif
