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
    /* Short payloads use few slots, since a cache miss takes longer than writing one again. */
    SLOTS_FOR_SHORT = 1 << 9,
    SHORTEST_SHARED = 32,   /* shorter payloads are not deduplicated */
    LONGEST_KEPT = 1 << 30, /* readers refuse more */
};

#define READ_RESERVE (512 << 20)
#define SKETCH_RESERVE (32 << 20)

void (*evidence_before_write)(void);

static struct budget budgets[BUDGET_NONE + 1], reads, sketches;
static int64_t bytes_written;

/* A cache of recently kept payloads, by digest, so that a repeat refers to the first copy. */
static struct kept {
    uint64_t digest;
    int64_t length, data;
    int64_t chapter; /* an earlier chapter may be discarded, so its bytes cannot be shared */
} kept[KEPT_SLOTS];

COLD static void refill(struct budget *budget) {
    int64_t milliseconds = (recorder.now - budget->updated) / MILLISECOND;
    budget->updated += milliseconds * MILLISECOND;
    budget_add(budget, milliseconds * budget->per_millisecond);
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

/* Refills a budget only up to its reserve, so that the amount pays for nothing but urgent requests. */
static void add_to_reserve(struct budget *budget, int64_t amount, int64_t reserve) {
    if (budget->balance < reserve)
        budget->balance = MIN(budget->balance + amount, reserve);
}

void evidence_refill_reads(int64_t length) { add_to_reserve(&reads, 2 * (length + READ_COST), READ_RESERVE); }

bool evidence_afford_sketch(int64_t length, bool urgent) {
    if (sketches.balance - (urgent ? 0 : SKETCH_RESERVE) < length)
        return false;
    sketches.balance -= length;
    return true;
}

void evidence_refill_sketches(int64_t length) { budget_add(&sketches, length); }

void evidence_refill_urgent_sketches(int64_t length) { add_to_reserve(&sketches, length, SKETCH_RESERVE); }

static void write_data(void *unused, const void *bytes, int64_t length) {
    (void)unused;
    if (evidence_before_write)
        evidence_before_write();
    journal_append(RECORD_DATA, NULL, 0, bytes, length);
    bytes_written += length;
}

/* Writes the bytes unless they were kept recently. Returns their offset in the payloads, or NO_DATA. */
NOINLINE FLATTEN static int64_t keep(uint64_t digest, int64_t length, struct segment segment, int64_t start,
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
    /* Context is read from a buffer that may still be filling, so its bytes may not match their digest.
     * Readers notice that, but a later snapshot must not share such bytes. */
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

/* RECORD_SHORT_COVERED takes its owner from the last long snapshot. That must be in the same step, since a
 * reader may begin at any step. */
static struct {
    int64_t owner;
    uint64_t step;
} last_long_snapshot;

/* Writes which blocks of a window were read in one word, since one window snapshot has many such ranges.
 * Returns false if they need a long record. */
static inline bool write_covered(const struct journal_snapshot *snapshot, unsigned marks) {
    bool has_known_owner =
        last_long_snapshot.owner == snapshot->owner && last_long_snapshot.step == recorder.steps;
    struct short_fields fields = {.overflow = (snapshot->offset | snapshot->length) % DIGEST_BLOCK ||
                                              !has_known_owner};
    short_fields_add(&fields, marks, SNAPSHOT_MARKS_BITS);
    short_fields_add(&fields, snapshot->offset / DIGEST_BLOCK, COVERED_START_BITS);
    short_fields_add(&fields, snapshot->length / DIGEST_BLOCK, COVERED_LENGTH_BITS);
    return journal_write_short(RECORD_SHORT_COVERED, &fields, NULL);
}

NOINLINE static void write_long(const struct journal_snapshot *snapshot) {
    journal_write(RECORD_SNAPSHOT, snapshot, sizeof *snapshot);
    last_long_snapshot.owner = snapshot->owner;
    last_long_snapshot.step = recorder.steps;
}

/* The snapshot is only read field by field, so that it stays in registers where this is inlined. A copy of
 * the whole would stall until each field had been stored. */
void evidence_write(const struct journal_snapshot *s) {
    if (evidence_before_write)
        evidence_before_write();
    unsigned marks = s->marks | (recorder.at_exit ? MARK_AT_EXIT : 0);
    if (s->part == PART_COVERED && write_covered(s, marks))
        return;
    bool is_kept = s->data != NO_DATA, is_kept_earlier = is_kept && s->data + s->length != bytes_written;
    bool is_wide = s->segment | s->offset | s->changed || is_kept_earlier || s->side >= SIDE_EXPOSED;
    struct short_fields fields = {.overflow = is_wide};
    short_fields_add(&fields, marks, SNAPSHOT_MARKS_BITS);
    short_fields_add(&fields, s->side, SNAPSHOT_SIDE_BITS);
    short_fields_add(&fields, s->part, SNAPSHOT_PART_BITS);
    short_fields_add(&fields, is_kept, SNAPSHOT_KEPT_BITS);
    short_fields_add(&fields, is_wide ? 0 : event_age(s->owner), SNAPSHOT_AGE_BITS);
    short_fields_add(&fields, s->length, SNAPSHOT_LENGTH_BITS);
    if (fields.overflow)
        return write_long(&(struct journal_snapshot){s->owner, s->side, s->part, marks, s->segment, s->offset,
                                                     s->length, s->digest, s->changed, s->data});
    static uint64_t last_digest;
    uint64_t digest = s->digest;
    if (digest == last_digest)
        journal_write_short(RECORD_SHORT_REPEAT, &fields, NULL);
    else
        journal_write_short(RECORD_SHORT_SNAPSHOT, &fields, &digest);
    last_digest = digest;
}
