#include "evidence.h"

#include "../digest.h"
#include "device/device.h"
#include "pack.h"

enum {
    SNAPSHOT_COST = 64, /* bytes of budget that a snapshot takes beside its data */
    READ_COST = 512,    /* bytes that could be read in the time it takes to start a read */
    KEPT_SLOTS = 1 << 14,
    SHORTEST_SHARED = 32,
    LONGEST_KEPT = 1 << 30, /* readers refuse more */
};

#define READ_RESERVE (512 << 20)
#define SKETCH_RESERVE (32 << 20)

void (*evidence_before_write)(void);

static struct budget budgets[BUDGET_SAMPLES], reads, sketches;
static int64_t bytes_written;

/* Payloads that were kept lately, so that a repeat refers to the first. */
static struct kept {
    uint64_t digest;
    int64_t length, data;
    int64_t chapter; /* an earlier one may be discarded */
} kept[KEPT_SLOTS];

int64_t budget_balance(struct budget *budget) {
    int64_t milliseconds = (recorder.now - budget->updated) / 1000000;
    if (milliseconds > 0) {
        budget->updated += milliseconds * 1000000;
        budget->balance = MIN(budget->balance + milliseconds * budget->per_millisecond, budget->limit);
    }
    return budget->balance;
}

static struct budget full_budget(int64_t limit, int64_t per_millisecond) {
    return (struct budget){limit, limit, per_millisecond, recorder.now};
}

void evidence_start(void) {
    device_start();
    budgets[BUDGET_PAYLOADS] = full_budget(recorder.budget, 0);
    budgets[BUDGET_CONTEXT] = full_budget(recorder.budget / 4, 0);
    budgets[BUDGET_RMA] = full_budget(recorder.budget, 4 << 10);
    sketches = full_budget(2 * SKETCH_RESERVE, 4 << 10);
    /* A peer waits while a rank reads, so 10 MB a second costs a job about a fifth of a percent. */
    reads = recorder.level == LEVEL_FULL ? full_budget(16L * READ_RESERVE, 50000)
                                         : full_budget(2L * READ_RESERVE, 10000);
}

static inline bool can_pay(enum budget_kind budget, int64_t cost) {
    if (budget == BUDGET_WORDS)
        return true;
    if (budget == BUDGET_NONE || recorder.level < LEVEL_AUTO)
        return false;
    return recorder.level == LEVEL_FULL || budget == BUDGET_SAMPLES ||
           budget_balance(&budgets[budget]) >= cost;
}

bool evidence_pay(enum budget_kind budget, int64_t length) {
    if (!can_pay(budget, length + SNAPSHOT_COST))
        return false;
    if (budget < BUDGET_SAMPLES && recorder.level == LEVEL_AUTO)
        budgets[budget].balance -= length + SNAPSHOT_COST;
    return true;
}

bool evidence_keeps_bytes(enum budget_kind budget) { return can_pay(budget, 4 * SNAPSHOT_COST); }

bool evidence_can_keep(enum budget_kind budget, int64_t length) {
    return can_pay(budget, length + SNAPSHOT_COST);
}

bool evidence_afford_read(int64_t length, bool urgent) {
    if (budget_balance(&reads) - (urgent ? 0 : READ_RESERVE) < length + READ_COST)
        return false;
    reads.balance -= length + READ_COST;
    return true;
}

bool evidence_has_spare_reads(void) { return budget_balance(&reads) - READ_RESERVE > READ_COST; }

void evidence_earn(int64_t length) {
    if (reads.balance < READ_RESERVE)
        reads.balance = MIN(reads.balance + length + READ_COST, READ_RESERVE);
}

bool evidence_afford_sketch(int64_t length, bool urgent) {
    if (budget_balance(&sketches) - (urgent ? 0 : SKETCH_RESERVE) < length)
        return false;
    sketches.balance -= length;
    return true;
}

void evidence_earn_sketches(int64_t length) { budget_earn(&sketches, length); }

static void write_data(void *unused, const void *bytes, int64_t length) {
    (void)unused;
    if (evidence_before_write)
        evidence_before_write();
    journal_append(RECORD_DATA, NULL, 0, bytes, length);
    bytes_written += length;
}

bool evidence_keep(struct journal_snapshot *snapshot, const struct segment *segment, int64_t start,
                   enum trust trust, enum budget_kind budget) {
    snapshot->data = NO_DATA;
    if (snapshot->length == 0 || snapshot->length > LONGEST_KEPT || !can_pay(budget, SNAPSHOT_COST))
        return false;
    struct kept *earlier = snapshot->length >= SHORTEST_SHARED ? &kept[snapshot->digest % KEPT_SLOTS] : NULL;
    if (earlier && earlier->digest == snapshot->digest && earlier->length == snapshot->length &&
        earlier->chapter == journal.chapter) {
        if (evidence_pay(budget, 0))
            snapshot->data = earlier->data;
        return snapshot->data != NO_DATA;
    }
    int64_t data = bytes_written;
    if (!evidence_pay(budget, snapshot->length) ||
        !pack_read(segment, start, snapshot->length, trust, write_data, NULL))
        return false;
    snapshot->data = data;
    /* A buffer that is still filling may have changed since its digest was taken. Readers notice,
     * but a later snapshot must not be pointed at such bytes. */
    if (earlier && budget != BUDGET_CONTEXT)
        *earlier = (struct kept){snapshot->digest, snapshot->length, data, journal.chapter};
    return true;
}

int64_t evidence_keep_copy(const void *bytes, int64_t length, enum budget_kind budget) {
    if (!evidence_pay(budget, length))
        return NO_DATA;
    write_data(NULL, bytes, length);
    return bytes_written - length;
}

void evidence_write_sketch(struct journal_snapshot snapshot, const void *sketch, int64_t length) {
    snapshot.changed = length;
    snapshot.data = evidence_keep_copy(sketch, length, BUDGET_WORDS);
    evidence_write(&snapshot);
}

bool evidence_keep_inline(int64_t length, enum budget_kind budget) {
    if (!evidence_pay(budget, length))
        return false;
    bytes_written += length;
    return true;
}

void evidence_write(const struct journal_snapshot *snapshot) {
    if (evidence_before_write)
        evidence_before_write();
    struct journal_snapshot record = *snapshot;
    record.marks |= recorder.at_exit ? MARK_AT_EXIT : 0;
    journal_write(RECORD_SNAPSHOT, &record, sizeof record);
}
