#include "event.h"

#include <string.h>

#include "cached_malloc.h"
#include "evidence.h"
#include "short_entry.h"
#include "site.h"

enum { POLLS_PER_CLOCK_READ = 256, POLL_PLACES = 8 };

struct events events;

static int64_t last_handle, return_time;
static int64_t written_time, base_seq; /* from which a short record counts its gap, and its age */

/* The run of failed polls at the end of the journal. */
static struct {
    struct journal_exit *record; /* its last exit, in the ring, where it is updated */
    uint64_t end;                /* the journal's position after that record */
    /* The return addresses of the polls, since a loop may poll in several places. The first poll from each
     * place gets its own record, and later ones are only counted. */
    uintptr_t places[POLL_PLACES];
    unsigned place_count;
} poll_run;

int64_t *event_add_list(struct event *event, enum role role, size_t length) {
    size_t needed = event->arg_count + 2 + length;
    if (needed > event->arg_capacity) {
        int64_t *earlier = event->args;
        event->arg_capacity = 2 * needed;
        event->args = cached_malloc(event->arg_capacity * sizeof *event->args);
        if (earlier)
            memcpy(event->args, earlier, event->arg_count * sizeof *event->args);
        if (earlier != event->args_room)
            cached_free(earlier);
    }
    int64_t *list = event->args + event->arg_count;
    event->arg_count = needed;
    list[0] = role;
    list[1] = length;
    return list + 2;
}

void event_add(struct event *event, enum role role, int64_t value) {
    *event_add_list(event, role, 1) = value;
}

const int64_t *event_list(const struct event *event, enum role role, size_t *length) {
    for (size_t at = 0; at < event->arg_count; at += 2 + event->args[at + 1])
        if (event->args[at] == role) {
            *length = event->args[at + 1];
            return event->args + at + 2;
        }
    *length = 0;
    return NULL;
}

/* A journal records the name of each operation number that it uses, so that the table may change between
 * releases. */
COLD static void write_name(int64_t operation) {
    const char *name = operations[operation].name;
    journal_append(RECORD_NAME, &operation, sizeof operation, name, strlen(name));
}

static uint32_t thread_number(void) {
    static __thread __attribute__((tls_model("initial-exec"))) uint32_t from_one;
    if (!from_one)
        from_one = ++events.threads;
    return from_one - 1;
}

NOINLINE static void write_long_entry(const struct event *event, int64_t time) {
    struct {
        struct journal_entry entry;
        int64_t values[FIELD_COUNT];
    } head;
    head.entry = (struct journal_entry){.seq = event->seq,
                                        .time = time,
                                        .site = event->site ? event->site->id : 0,
                                        .operation = event->operation,
                                        .thread = thread_number()};
    size_t count = 0;
    uint32_t fields = 0;
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (event->field[i] == 0)
            continue;
        head.values[count++] = event->field[i];
        fields |= 1u << i;
    }
    head.entry.fields = fields;
    journal_append(RECORD_ENTRY, &head, sizeof head.entry + 8 * count, event->args, 8 * event->arg_count);
}

static void write_entry(struct event *event, int64_t time) {
    static bool named[OPERATION_LIMIT];
    if (!named[event->operation]) {
        write_name(event->operation);
        named[event->operation] = true;
    }
    event->seq = base_seq = ++events.last_seq;
    if (!short_entry_write(event, thread_number(), time - written_time))
        write_long_entry(event, time);
    written_time = time;
}

void event_enter(struct event *event) {
    write_entry(event, event->began ?: recorder_clock());
    evidence_refill();
}

void event_returned(void) {
    return_time = recorder_clock();
    evidence_refill();
}

static bool has_polled_at(uintptr_t place) {
    bool known = poll_run.place_count > POLL_PLACES;
    for (unsigned i = 0; !known && i < poll_run.place_count; i++)
        known = poll_run.places[i] == place;
    return known;
}

NOINLINE static void write_long_exit(const struct event *event, int result, uintptr_t failed_poll_place) {
    struct journal_exit exit = {event->seq, return_time, failed_poll_place != 0, result,
                                event->field[FIELD_HANDLE]};
    struct journal_exit *record = journal_write(RECORD_EXIT, &exit, sizeof exit);
    if (!failed_poll_place) {
        poll_run.place_count = 0;
        return;
    }
    journal_exclude_from_check(record, exit.time ^ exit.polls);
    poll_run.record = record;
    poll_run.end = journal_position();
    if (!has_polled_at(failed_poll_place))
        poll_run.places[poll_run.place_count++ % POLL_PLACES] = failed_poll_place;
}

void event_exit(struct event *event, int result, uintptr_t failed_poll_place) {
    struct short_fields fields = {.overflow = result | failed_poll_place | event->field[FIELD_HANDLE]};
    short_fields_add(&fields, events.last_seq - event->seq, EXIT_AGE_BITS);
    short_fields_add(&fields, return_time - written_time, EXIT_GAP_BITS);
    if (!journal_write_short(RECORD_SHORT_EXIT, &fields, NULL))
        return write_long_exit(event, result, failed_poll_place);
    written_time = return_time;
    poll_run.place_count = 0;
}

/* Puts a seq in the middle of the range of ages, since its neighbours are likely to be named next. */
NOINLINE static void move_base(int64_t seq) {
    int64_t base = seq + (1 << COMPLETION_AGE_BITS) / 2;
    struct short_fields fields = {0};
    short_fields_add(&fields, base, BASE_SEQ_BITS);
    bool is_written = journal_write_short(RECORD_SHORT_BASE, &fields, NULL);
    if (is_written)
        base_seq = base;
}

uint64_t event_age(int64_t seq) {
    if ((base_seq - seq) >> COMPLETION_AGE_BITS)
        move_base(seq);
    return base_seq - seq;
}

/* Writes a completion that does not fit RECORD_SHORT_COMPLETION. */
NOINLINE static void write_wide_completion(const struct journal_completion *completion) {
    struct short_fields fields = {.overflow = completion->outcome != OUTCOME_DONE ||
                                              completion->tag != (int32_t)completion->tag};
    short_fields_add(&fields, event_age(completion->request), STATUS_AGE_BITS);
    short_fields_add(&fields, completion->bytes + 1, STATUS_BYTES_BITS);
    uint64_t status = (uint32_t)completion->source | (uint64_t)completion->tag << 32;
    if (!journal_write_short(RECORD_SHORT_STATUS, &fields, &status))
        journal_write(RECORD_COMPLETION, completion, sizeof *completion);
}

void event_complete(struct journal_completion completion) {
    struct short_fields fields = {.overflow = completion.outcome != OUTCOME_DONE};
    short_fields_add(&fields, event_age(completion.request), COMPLETION_AGE_BITS);
    short_fields_add(&fields, completion.bytes + 1, COMPLETION_BYTES_BITS);
    short_fields_add(&fields, completion.source, COMPLETION_SOURCE_BITS);
    short_fields_add(&fields, completion.tag, COMPLETION_TAG_BITS);
    if (!journal_write_short(RECORD_SHORT_COMPLETION, &fields, NULL))
        write_wide_completion(&(struct journal_completion){
            completion.request, completion.tag, completion.bytes, completion.outcome, completion.source});
}

/* A flush empties the ring, and so ends the run: its record can no longer be updated. */
bool event_in_poll_run(uintptr_t place) {
    return has_polled_at(place) && poll_run.end == journal_position() && journal.used > 0;
}

void event_extend_poll_run(void) {
    poll_run.record->polls++;
    if (poll_run.record->polls % POLLS_PER_CLOCK_READ == 0)
        poll_run.record->time = recorder_clock();
}

int64_t event_new_handle(void) { return ++last_handle; }

NOINLINE void event_define(struct event *definition) {
    write_entry(definition, recorder.now);
    cached_free(definition->args);
}

NOINLINE void event_undefine(int64_t handle) {
    event_define(&(struct event){.operation = OPERATION_verbatim_release, .field[FIELD_HANDLE] = handle});
}

int64_t event_define_dynamic_window(void) {
    int64_t window = event_new_handle();
    struct event definition = {
        .operation = OPERATION_verbatim_window,
        .field = {[FIELD_HANDLE] = window, [FIELD_FLAGS] = FLAG_DYNAMIC | FLAG_RELAXED}};
    event_add(&definition, ROLE_UNIT, 1);
    event_define(&definition);
    return window;
}
