/* Appends records to this process's journal. */
#ifndef VERBATIM_JOURNAL_WRITER_H
#define VERBATIM_JOURNAL_WRITER_H

#include "journal_files.h"

enum {
    JOURNAL_FINAL_NOTE = 1024, /* room that only the note saying why recording stopped may use */
    JOURNAL_RING_ROOM = JOURNAL_RING_BYTES - JOURNAL_FINAL_NOTE,
};

/* The writer's state. It is public only for the inline functions below. */
extern struct journal {
    struct journal_ring *ring;
    size_t used;     /* bytes in the ring */
    int64_t chapter; /* how many chapters have been started */
} journal;

/* In the child of a fork, the journal starts as a copy of the parent's. */
void journal_open(const char *folder);

/* Appends a record of any size, whose body is a head of whole words and then a tail. */
void journal_append(enum journal_record type, const void *head, size_t head_length, const void *tail,
                    size_t tail_length);

__attribute__((format(printf, 2, 3))) void journal_note(const char *key, const char *format, ...);

/* How many bytes have been appended. As long as this is unchanged, the last record can be updated in
 * place. */
static inline uint64_t journal_position(void) { return journal.ring->base + journal.used; }

/* Makes what has been appended visible to readers, even if the process is killed. */
void journal_commit(void);

/* Moves everything to the journal's file, where other machines can read it. */
void journal_flush(void);

/* Gets the journal to disk, because the program is about to have its launcher kill the job. */
void journal_prepare_for_abort(void);

/* Ends a step: commits, and flushes or starts a chapter if it is time to. */
void journal_end_step(void);

/* Whether a rank that is about to wait should flush before the ring is full. A flush keeps the rank's
 * peers waiting, so it costs least if all ranks of a machine flush together, at the same tick of its
 * clock. */
bool journal_should_flush_early(void);

static inline uint64_t *journal_next_record(void) { return (uint64_t *)(journal.ring->bytes + journal.used); }

/* Makes room for a record of up to so many words, and returns where it goes. */
static inline uint64_t *journal_reserve(size_t words) {
    if (journal.used > JOURNAL_RING_ROOM - 8 * words)
        journal_flush();
    return journal_next_record();
}

/* Writes the header word of a reserved record, and appends the record. `sum` is the xor of its other
 * words. */
static inline void journal_finish_record(uint64_t *record, uint64_t first, size_t words, uint64_t sum) {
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
    journal_finish_record(record, length << JOURNAL_LENGTH_SHIFT | type, 1 + length / 8, sum);
    return record + 1;
}

/* Takes a word out of the checksum of the record with that body, so that the word can be updated later. */
static inline void journal_exclude_from_check(void *body, uint64_t word) {
    ((uint64_t *)body)[-1] ^= journal_check(word);
}

/* The bit fields of a short record, as they are added. */
struct short_fields {
    uint64_t bits, overflow; /* `overflow` is not 0 if something needs a long record */
    int width;
};

static inline void short_fields_add(struct short_fields *fields, uint64_t value, int width) {
    fields->bits |= value << fields->width;
    fields->overflow |= value >> width;
    fields->width += width;
}

/* Appends a short record, with a word of body unless that is NULL. Returns false if a field did not fit. */
static inline bool journal_write_short(enum journal_record type, const struct short_fields *fields,
                                       const uint64_t *body) {
    if (fields->overflow)
        return false;
    uint64_t *record = journal_reserve(2), sum = body ? (record[1] = *body) : 0;
    journal_finish_record(record, fields->bits << JOURNAL_LENGTH_SHIFT | type, body ? 2 : 1, sum);
    return true;
}

void journal_close(void);

/* Ends the journal after a failure, with a note of the cause. */
void journal_abandon(const char *cause);

/* Closes the journal's files without writing, as the child of a fork must. It keeps a copy of the first
 * `inherited` bytes for journal_open, and returns whether it has one. It needs no lock. */
bool journal_detach(uint64_t inherited);

#endif
