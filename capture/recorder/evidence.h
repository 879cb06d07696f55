/* Writes snapshots and their bytes, and decides how much can be afforded. */
#ifndef VERBATIM_EVIDENCE_H
#define VERBATIM_EVIDENCE_H

#include "journal_writer.h"
#include "layout.h"

/* Separate byte budgets, so that no kind of evidence starves another. */
enum purse {
    PURSE_PAYLOADS, /* what was sent and what arrived */
    PURSE_CONTEXT,  /* margins, heads, and what a buffer held in between */
    PURSE_EXPOSED,  /* windows and what is put in them; it refills slowly */
    PURSE_SAMPLES,  /* always paid, at the levels that keep bytes */
    PURSE_WORDS,    /* always paid */
    PURSE_NONE,     /* never paid */
};

/* A quantity that refills with time. */
struct credit {
    int64_t balance, limit, per_millisecond, updated;
};

int64_t credit_balance(struct credit *credit);

void evidence_start(void);

/* Whether the purse could still pay for a few bytes. */
bool evidence_keeps_bytes(enum purse purse);
bool evidence_can_keep(enum purse purse, int64_t length);

/* Whether to make a read that only helps to tell the cause. An `urgent` one may use the reserve. */
bool evidence_afford_read(int64_t length, bool urgent);

/* False if no read that is not urgent could be afforded, however short. */
bool evidence_has_spare_reads(void);

/* Bytes that really arrived pay for as many bytes of such reads. */
void evidence_earn(int64_t length);

/* Keeps a snapshot's bytes, read from `start` in the segment, if the purse pays. */
bool evidence_keep(struct journal_snapshot *snapshot, const struct segment *segment, int64_t start,
                   enum trust trust, enum purse purse);

/* Keeps bytes that will not change, and returns their place or NO_DATA. */
int64_t evidence_keep_copy(const void *bytes, int64_t length, enum purse purse);

/* Pays for bytes that a brief record holds itself. */
bool evidence_keep_inline(int64_t length, enum purse purse);

/* Writes a snapshot that was taken at the current boundary. */
void evidence_write(const struct journal_snapshot *snapshot);

/* Called before a snapshot is written, so that a poll can put off writing its entry. */
extern void (*evidence_before_write)(void);

#endif
