/* Writes snapshots and their bytes to the journal, and holds the budgets that limit the recorder's cost.
 *
 * The byte budgets limit how much data is kept. The read budget limits the time spent on optional reads.
 * The sketch budget limits the checksums and sums that stand in for bytes. The last two have a reserve,
 * which only urgent requests may use. */
#ifndef VERBATIM_EVIDENCE_H
#define VERBATIM_EVIDENCE_H

#include "journal_writer.h"
#include "layout.h"

/* Separate byte budgets, so that no kind of evidence starves another. */
enum budget_kind {
    BUDGET_PAYLOADS, /* what was sent and what arrived */
    BUDGET_CONTEXT,  /* guard bytes, heads, and a buffer's intermediate contents */
    BUDGET_RMA,      /* windows and what is put in them; it refills slowly */
    BUDGET_SAMPLES,  /* unlimited, at the levels that keep bytes */
    BUDGET_WORDS,    /* unlimited */
    BUDGET_NONE,     /* always empty */
};

/* A token bucket: the balance grows by `per_millisecond`, up to `limit`. */
struct budget {
    int64_t balance, limit, per_millisecond, updated;
};

int64_t budget_balance(struct budget *budget);

static inline void budget_add(struct budget *budget, int64_t amount) {
    budget->balance = MIN(budget->balance + amount, budget->limit);
}

void evidence_start(void);

/* Refills the budgets for the time that has passed. */
void evidence_refill(void);

/* Whether the budget could still pay for a few bytes. */
bool evidence_keeps_bytes(enum budget_kind budget);
bool evidence_can_keep(enum budget_kind budget, int64_t length);

/* Charges the read budget for an optional read, one that only helps to tell a fault's cause. Returns false
 * if the budget is too low. An `urgent` read may use the reserve. */
bool evidence_afford_read(int64_t length, bool urgent);
bool evidence_can_read(int64_t length, bool urgent); /* the same, without charging */

/* False if no read that is not urgent could be afforded, however short. */
bool evidence_has_spare_reads(void);

/* Refills the read budget's reserve by twice the bytes that arrived. That pays for reading a receive
 * buffer as it is posted and as its wait begins. With both readings, wrong bytes are known to come from
 * the library. */
void evidence_refill_reads(int64_t length);

/* Charges a byte budget for keeping `length` bytes. Returns false if the budget is too low. */
bool evidence_pay(enum budget_kind budget, int64_t length);

/* The sketch budget, which is refilled by time and by the rank's calls. Its reserve is one half. */
bool evidence_afford_sketch(int64_t length, bool urgent);
void evidence_refill_sketches(int64_t length);
void evidence_refill_urgent_sketches(int64_t length); /* refills only the reserve */

void evidence_write_sketch(struct journal_snapshot snapshot, const void *sketch, int64_t length);

/* Keeps a snapshot's bytes, read from `start` in the segment, if the budget allows. It sets
 * snapshot->data. */
bool evidence_keep(struct journal_snapshot *snapshot, const struct segment *segment, int64_t start,
                   enum trust trust, enum budget_kind budget);

/* Keeps bytes that will not change. Returns their offset in the payloads, or NO_DATA if the budget is too
 * low. */
int64_t evidence_keep_copy(const void *bytes, int64_t length, enum budget_kind budget);

/* Writes a snapshot that was taken at the current logical time. */
void evidence_write(const struct journal_snapshot *snapshot);

/* If set, this is called before a snapshot or its bytes are written, so that a poll can defer its entry. */
extern void (*evidence_before_write)(void);

#endif
