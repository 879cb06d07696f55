#include "event.h"

#include <string.h>

#include "site.h"
#include "spares.h"

enum { POLLS_PER_CLOCK_READ = 256, POLL_PLACES = 8 };

struct events events;
__thread uint32_t event_thread_from_one;

static int64_t last_handle, return_time;

static struct {
    struct journal_exit *record;
    uint64_t end;
    /* A loop may poll in several places. Each has a record the first time, and then they share one. */
    uintptr_t places[POLL_PLACES];
    unsigned place_count;
} poll_run;

int64_t *event_add_list(struct event *event, enum role role, size_t length) {
    size_t needed = event->arg_count + 2 + length;
    if (needed > event->arg_capacity) {
        int64_t *earlier = event->args;
        event->arg_capacity = 2 * needed;
        event->args = spare_take(event->arg_capacity * sizeof *event->args);
        if (earlier)
            memcpy(event->args, earlier, event->arg_count * sizeof *event->args);
        spare_give(earlier);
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

/* Journals name their operations, so the table may change between releases. */
static void name_once(enum operation_id operation) {
    static bool named[OPERATION_LIMIT];
    if (named[operation])
        return;
    named[operation] = true;
    int64_t number = operation;
    const char *name = operations[operation].name;
    journal_append(RECORD_NAME, &number, sizeof number, name, strlen(name));
}

static uint32_t thread_number(void) {
    if (!event_thread_from_one) {
        event_thread_from_one = ++events.threads;
        events.changes++;
    }
    return event_thread_from_one - 1;
}

static void write_entry(struct event *event, int64_t time) {
    name_once(event->operation);
    struct {
        struct journal_entry entry;
        int64_t values[FIELD_COUNT];
    } head;
    event->seq = ++events.last_seq;
    head.entry = (struct journal_entry){.seq = event->seq,
                                        .time = time,
                                        .site = event->site ? event->site->id : 0,
                                        .operation = event->operation,
                                        .thread = thread_number()};
    size_t count = 0;
    uint32_t fields = 0;
#pragma GCC unroll 32
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (event->field[i] == 0)
            continue;
        head.values[count++] = event->field[i];
        fields |= 1u << i;
    }
    head.entry.fields = fields;
    size_t length = sizeof head.entry + 8 * count;
    if (event->arg_count)
        journal_append(RECORD_ENTRY, &head, length, event->args, 8 * event->arg_count);
    else
        journal_write(RECORD_ENTRY, &head, length);
}

void event_enter(struct event *event) { write_entry(event, event->began ?: recorder_clock()); }

void event_returned(void) { return_time = recorder_clock(); }

void event_exit(struct event *event, int result, uintptr_t failed_poll_place) {
    struct journal_exit exit = {event->seq, return_time, failed_poll_place != 0, result,
                                event->field[FIELD_HANDLE]};
    struct journal_exit *record = journal_write(RECORD_EXIT, &exit, sizeof exit);
    if (!failed_poll_place) {
        poll_run.place_count = 0;
        return;
    }
    journal_exempt(record, exit.time ^ exit.polls);
    poll_run.record = record;
    poll_run.end = journal_position();
    poll_run.places[poll_run.place_count++ % POLL_PLACES] = failed_poll_place;
}

bool event_in_poll_run(uintptr_t place) {
    bool known = poll_run.place_count > POLL_PLACES;
    for (unsigned i = 0; !known && i < poll_run.place_count; i++)
        known = poll_run.places[i] == place;
    return known && poll_run.end == journal_position();
}

void event_extend_poll_run(void) {
    if (++poll_run.record->polls % POLLS_PER_CLOCK_READ == 0)
        poll_run.record->time = recorder_clock();
}

int64_t event_new_handle(void) { return ++last_handle; }

void event_define(struct event *definition) {
    events.changes++;
    write_entry(definition, recorder.now);
    spare_give(definition->args);
}

void event_undefine(int64_t handle) {
    event_define(&(struct event){.operation = OPERATION_verbatim_release, .field[FIELD_HANDLE] = handle});
}
