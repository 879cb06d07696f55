#include "short_entry.h"

#include "site.h"

/* The upper half of the journal's descriptor numbers is for calls that descriptor.c has cached. Other
 * calls hash their site, operation and thread into the lower half. A collision only means more changes to
 * write. */
enum { HALF = 1 << (ENTRY_DESCRIPTOR_BITS - 1), MAX_CHANGE_WORDS = 3 * DESCRIPTOR_VALUES / 2 };

/* The values of the last entry under each descriptor number. */
static struct written {
    uint64_t serial; /* of the descriptor that it was written from */
    int64_t values[DESCRIPTOR_VALUES];
} written[2 * HALF];

struct changes {
    int64_t *values;
    uint32_t *end;
};

/* Appends a change, if the value differs from that of the last entry. */
static inline void set(struct changes *changes, unsigned index, int64_t value) {
    if (__builtin_expect(changes->values[index] == value, true))
        return;
    int64_t difference = value - changes->values[index];
    changes->values[index] = value;
    bool fits = difference > CHANGE_FOLLOWS && difference < -CHANGE_FOLLOWS;
    *changes->end++ = (uint32_t)(fits ? difference : CHANGE_FOLLOWS) << CHANGE_INDEX_BITS | index;
    if (fits)
        return;
    *changes->end++ = difference;
    *changes->end++ = difference >> 32;
}

NOINLINE static struct changes set_all(struct changes changes, const struct event *event) {
#pragma GCC unroll 32
    for (int i = 0; i < FIELD_COUNT; i++)
        set(&changes, i, event->field[i]);
    set(&changes, DESCRIPTOR_OPERATION, event->operation);
    set(&changes, DESCRIPTOR_SITE, event->site->id);
    return changes;
}

/* Requests are given by their ages, since a loop waits for requests of the same ages each time. */
NOINLINE static struct changes set_args(struct changes changes, const struct event *event) {
    const int64_t *args = event->args, count = event->arg_count, seq = event->seq;
    bool lists_ages = event->lists_new_seqs && count == 2 + args[1];
    set(&changes, DESCRIPTOR_ARG_COUNT, count);
    set(&changes, DESCRIPTOR_LISTS_AGES, lists_ages);
    set(&changes, DESCRIPTOR_ARGS, args[0]); /* the first list's role and length */
    set(&changes, DESCRIPTOR_ARGS + 1, args[1]);
    for (int64_t i = 2; i < count; i++)
        set(&changes, DESCRIPTOR_ARGS + i, lists_ages ? seq - args[i] : args[i]);
    return changes;
}

bool short_entry_write(const struct event *event, uint32_t thread, uint64_t gap) {
    if (!event->site || gap >> ENTRY_GAP_BITS || event->arg_count > DESCRIPTOR_VALUES - DESCRIPTOR_ARGS)
        return false;
    uint64_t number = event->descriptor ? HALF + event->descriptor % HALF
                                        : (event->site->id + 61 * event->operation + 389 * thread) % HALF;
    struct written *last = &written[number];
    uint64_t *record = journal_reserve(1 + MAX_CHANGE_WORDS);
    struct changes changes = {last->values, (uint32_t *)(record + 1)};
    if (event->descriptor && last->serial == event->descriptor) {
        set(&changes, FIELD_TAG, event->field[FIELD_TAG]);
        set(&changes, FIELD_SOURCE_TAG, event->field[FIELD_SOURCE_TAG]);
        set(&changes, FIELD_FLAGS, event->field[FIELD_FLAGS]);
    } else {
        changes = set_all(changes, event);
        last->serial = event->descriptor;
    }
    set(&changes, DESCRIPTOR_THREAD, thread);
    if (event->arg_count > 0)
        changes = set_args(changes, event);
    else
        set(&changes, DESCRIPTOR_ARG_COUNT, 0);
    /* The checksum folds a word's halves together, so a xor of 32-bit halves gives the same result. */
    uint32_t sum = 0;
    for (const uint32_t *half = (uint32_t *)(record + 1); half < changes.end; half++)
        sum ^= *half;
    *changes.end = 0; /* padding, which reads as adding 0 to a value */
    size_t words = ((uintptr_t)changes.end - (uintptr_t)record + 7) / 8;
    uint64_t fields = number | gap << ENTRY_DESCRIPTOR_BITS;
    journal_finish_record(record, fields << JOURNAL_LENGTH_SHIFT | (RECORD_SHORT_ENTRY + words - 1), words,
                          sum);
    return true;
}
