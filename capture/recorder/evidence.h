/* Writes snapshots and their bytes, and decides how much can be afforded. */
#ifndef VERBATIM_EVIDENCE_H
#define VERBATIM_EVIDENCE_H

#include "journal_writer.h"
#include "layout.h"

/* Separate byte budgets, so that no kind of evidence starves another. */
enum budget_kind {
    BUDGET_PAYLOADS, /* what was sent and what arrived */
    BUDGET_CONTEXT,  /* guard bytes, heads, and what a buffer held in between */
    BUDGET_RMA,      /* windows and what is put in them; it refills slowly */
    BUDGET_SAMPLES,  /* always paid, at the levels that keep bytes */
    BUDGET_WORDS,    /* always paid */
    BUDGET_NONE,     /* never paid */
};

/* It refills with time, as a token bucket does. */
struct budget {
    int64_t balance, limit, per_millisecond, updated;
};

int64_t budget_balance(struct budget *budget);

static inline void budget_earn(struct budget *budget, int64_t amount) {
    budget->balance = MIN(budget->balance + amount, budget->limit);
}

void evidence_start(void);

/* Adds what the time since the last call has earned. */
void evidence_refill(void);

/* Whether the budget could still pay for a few bytes. */
bool evidence_keeps_bytes(enum budget_kind budget);
bool evidence_can_keep(enum budget_kind budget, int64_t length);

/* Whether to make a read that only helps to tell the cause. An `urgent` one may use the reserve. */
bool evidence_afford_read(int64_t length, bool urgent);
bool evidence_can_read(int64_t length, bool urgent); /* the same, without paying for it */

/* False if no read that is not urgent could be afforded, however short. */
bool evidence_has_spare_reads(void);

/* Bytes that really arrived pay for reading as many twice: as a receive is posted, and as its wait begins.
 * With both, wrong bytes are known to be the library's. */
void evidence_earn(int64_t length);

/* Takes from a budget what it costs to keep so many bytes, if it can pay. */
bool evidence_pay(enum budget_kind budget, int64_t length);

/* Sketches of windows have a budget of their own, which a rank earns by its calls. Only an `urgent` one may
 * use its second half. */
bool evidence_afford_sketch(int64_t length, bool urgent);
void evidence_earn_sketches(int64_t length);
void evidence_earn_urgent_sketches(int64_t length); /* it fills only that half */

void evidence_write_sketch(struct journal_snapshot snapshot, const void *sketch, int64_t length);

/* Keeps a snapshot's bytes, read from `start` in the segment, if the budget pays. */
bool evidence_keep(struct journal_snapshot *snapshot, const struct segment *segment, int64_t start,
                   enum trust trust, enum budget_kind budget);

/* Keeps bytes that will not change, and returns their place or NO_DATA. */
int64_t evidence_keep_copy(const void *bytes, int64_t length, enum budget_kind budget);

/* Writes a snapshot that was taken at the current boundary. */
void evidence_write(const struct journal_snapshot *snapshot);

/* Called before a snapshot is written, so that a poll can put off writing its entry. */
extern void (*evidence_before_write)(void);

#endif
