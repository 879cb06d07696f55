#include "evidence.h"

#include "../digest.h"
#include "device/device.h"
#include "event.h"
#include "pack.h"

enum {
    SNAPSHOT_COST = 64, /* bytes of budget that a snapshot takes beside its data */
    READ_COST = 512,    /* bytes that could be read in the time it takes to start a read */
    MILLISECOND = 1000 * 1000,
    KEPT_SLOTS = 1 << 14,
    /* Short payloads use few slots, since a cache miss takes longer than keeping one again. */
    SLOTS_FOR_SHORT = 1 << 9,
    SHORTEST_SHARED = 32,
    LONGEST_KEPT = 1 << 30, /* readers refuse more */
};

#define READ_RESERVE (512 << 20)
#define SKETCH_RESERVE (32 << 20)

void (*evidence_before_write)(void);

static struct budget budgets[BUDGET_NONE + 1], reads, sketches;
static int64_t bytes_written;

/* Payloads that were kept lately, so that a repeat refers to the first. */
static struct kept {
    uint64_t digest;
    int64_t length, data;
    int64_t chapter; /* an earlier one may be discarded */
} kept[KEPT_SLOTS];

RARE static void refill(struct budget *budget) {
    int64_t milliseconds = (recorder.now - budget->updated) / MILLISECOND;
    budget->updated += milliseconds * MILLISECOND;
    budget_earn(budget, milliseconds * budget->per_millisecond);
}

int64_t budget_balance(struct budget *budget) {
    if (recorder.now - budget->updated >= MILLISECOND)
        refill(budget);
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
    for (enum budget_kind kind = 0; kind < BUDGET_NONE; kind++) {
        bool is_always_paid = recorder.level == LEVEL_FULL || kind >= BUDGET_SAMPLES;
        if (recorder.level < LEVEL_AUTO && kind != BUDGET_WORDS)
            budgets[kind] = full_budget(0, 0);
        else if (is_always_paid)
            budgets[kind] = full_budget(INT64_MAX / 2, 0);
    }
    sketches = full_budget(2 * SKETCH_RESERVE, 4 << 10);
    /* A peer waits while a rank reads, so 10 MB a second costs a job about a fifth of a percent. */
    reads = recorder.level == LEVEL_FULL ? full_budget(16L * READ_RESERVE, 50000)
                                         : full_budget(2L * READ_RESERVE, 10000);
}

void evidence_refill(void) {
    if (recorder.now - reads.updated < MILLISECOND)
        return;
    refill(&reads);
    refill(&sketches);
    for (enum budget_kind kind = 0; kind < BUDGET_SAMPLES; kind++)
        refill(&budgets[kind]);
}

static inline bool can_pay(enum budget_kind budget, int64_t cost) { return budgets[budget].balance >= cost; }

bool evidence_pay(enum budget_kind budget, int64_t length) {
    if (!can_pay(budget, length + SNAPSHOT_COST))
        return false;
    budgets[budget].balance -= length + SNAPSHOT_COST;
    return true;
}

bool evidence_keeps_bytes(enum budget_kind budget) { return can_pay(budget, 4 * SNAPSHOT_COST); }

bool evidence_can_keep(enum budget_kind budget, int64_t length) {
    return can_pay(budget, length + SNAPSHOT_COST);
}

bool evidence_can_read(int64_t length, bool urgent) {
    return reads.balance - (urgent ? 0 : READ_RESERVE) >= length + READ_COST;
}

bool evidence_afford_read(int64_t length, bool urgent) {
    if (!evidence_can_read(length, urgent))
        return false;
    reads.balance -= length + READ_COST;
    return true;
}

bool evidence_has_spare_reads(void) { return reads.balance - READ_RESERVE > READ_COST; }

/* Only what is urgent may spend a budget's reserve, so earnings that stop there pay for nothing else. */
static void earn_reserve(struct budget *budget, int64_t amount, int64_t reserve) {
    if (budget->balance < reserve)
        budget->balance = MIN(budget->balance + amount, reserve);
}

void evidence_earn(int64_t length) { earn_reserve(&reads, 2 * (length + READ_COST), READ_RESERVE); }

bool evidence_afford_sketch(int64_t length, bool urgent) {
    if (sketches.balance - (urgent ? 0 : SKETCH_RESERVE) < length)
        return false;
    sketches.balance -= length;
    return true;
}

void evidence_earn_sketches(int64_t length) { budget_earn(&sketches, length); }

void evidence_earn_urgent_sketches(int64_t length) { earn_reserve(&sketches, length, SKETCH_RESERVE); }

static void write_data(void *unused, const void *bytes, int64_t length) {
    (void)unused;
    if (evidence_before_write)
        evidence_before_write();
    journal_append(RECORD_DATA, NULL, 0, bytes, length);
    bytes_written += length;
}

/* Returns where the bytes are among the payloads, or NO_DATA. */
APART FLATTEN static int64_t keep(uint64_t digest, int64_t length, struct segment segment, int64_t start,
                                  enum trust trust, enum budget_kind budget) {
    uint64_t slot = digest & ((length < DIGEST_BLOCK ? SLOTS_FOR_SHORT : KEPT_SLOTS) - 1);
    struct kept *earlier = length >= SHORTEST_SHARED ? &kept[slot] : NULL;
    if (earlier && earlier->digest == digest && earlier->length == length &&
        earlier->chapter == journal.chapter)
        return evidence_pay(budget, 0) ? earlier->data : NO_DATA;
    int64_t data = bytes_written;
    if (!evidence_pay(budget, length))
        return NO_DATA;
    bool is_short_run = length <= MEMORY_PAGE && segment_is_dense(&segment);
    const void *bytes = is_short_run ? memory_view(segment_low(&segment) + start, length, trust) : NULL;
    if (bytes)
        write_data(NULL, bytes, length);
    else if (is_short_run || !pack_read(&segment, start, length, trust, write_data, NULL))
        return NO_DATA;
    /* A buffer that is still filling may have changed since its digest was taken. Readers notice,
     * but a later snapshot must not be pointed at such bytes. */
    if (earlier && budget != BUDGET_CONTEXT)
        *earlier = (struct kept){digest, length, data, journal.chapter};
    return data;
}

bool evidence_keep(struct journal_snapshot *snapshot, const struct segment *segment, int64_t start,
                   enum trust trust, enum budget_kind budget) {
    bool may_keep =
        can_pay(budget, SNAPSHOT_COST) && snapshot->length > 0 && snapshot->length <= LONGEST_KEPT;
    snapshot->data =
        may_keep ? keep(snapshot->digest, snapshot->length, *segment, start, trust, budget) : NO_DATA;
    return snapshot->data != NO_DATA;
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

/* A short record leaves out the owner of the last long snapshot, but only within one step, since a reader may
 * begin at any. */
static struct {
    int64_t owner;
    uint64_t step;
} last_long;

APART static void write_long(struct journal_snapshot snapshot) {
    journal_write(RECORD_SNAPSHOT, &snapshot, sizeof snapshot);
    last_long.owner = snapshot.owner;
    last_long.step = recorder.steps;
}

/* Says which blocks were read, in one word if it can, since one snapshot of a window has many such ranges. */
APART static void write_covered(struct journal_snapshot snapshot) {
    bool has_known_owner = last_long.owner == snapshot.owner && last_long.step == recorder.steps;
    struct short_fields fields = {.excess =
                                      (snapshot.offset | snapshot.length) % DIGEST_BLOCK || !has_known_owner};
    short_fields_add(&fields, snapshot.marks, SNAPSHOT_MARKS_BITS);
    short_fields_add(&fields, snapshot.offset / DIGEST_BLOCK, COVERED_START_BITS);
    short_fields_add(&fields, snapshot.length / DIGEST_BLOCK, COVERED_LENGTH_BITS);
    if (!journal_write_short(RECORD_SHORT_COVERED, &fields, NULL))
        write_long(snapshot);
}

void evidence_write(const struct journal_snapshot *snapshot) {
    struct journal_snapshot record = *snapshot;
    if (evidence_before_write)
        evidence_before_write();
    record.marks |= recorder.at_exit ? MARK_AT_EXIT : 0;
    if (record.part == PART_COVERED)
        return write_covered(record);
    bool is_kept = record.data != NO_DATA,
         is_kept_earlier = is_kept && record.data + record.length != bytes_written;
    struct short_fields fields = {.excess =
                                      record.segment | record.offset | record.changed | is_kept_earlier};
    short_fields_add(&fields, record.marks, SNAPSHOT_MARKS_BITS);
    short_fields_add(&fields, record.side, SNAPSHOT_SIDE_BITS);
    short_fields_add(&fields, record.part, SNAPSHOT_PART_BITS);
    short_fields_add(&fields, is_kept, SNAPSHOT_KEPT_BITS);
    short_fields_add(&fields, events.last_seq - record.owner, SNAPSHOT_AGE_BITS);
    short_fields_add(&fields, record.length, SNAPSHOT_LENGTH_BITS);
    if (fields.excess)
        return write_long(record);
    static uint64_t last_digest;
    if (record.digest == last_digest)
        journal_write_short(RECORD_SHORT_REPEAT, &fields, NULL);
    else
        journal_write_short(RECORD_SHORT_SNAPSHOT, &fields, &record.digest);
    last_digest = record.digest;
}
