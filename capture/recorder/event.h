/* Writes calls and definitions to the journal. */
#ifndef VERBATIM_EVENT_H
#define VERBATIM_EVENT_H

#include "journal_writer.h"

struct event {
    enum operation_id operation;
    bool lists_new_seqs; /* its arguments are a list of calls that were made lately */
    int64_t seq;         /* 0 until its entry is written */
    int64_t began;       /* if it is written only after its call has returned; or 0 */
    int64_t field[FIELD_COUNT];
    int64_t *args;            /* from cached_malloc, unless they are in the room */
    const int64_t *args_room; /* which its call lends it; or NULL */
    size_t arg_count, arg_capacity;
    struct site *site;
    uint64_t descriptor; /* the serial number of that which gave it all fields but its tags and flags; or 0 */
};

extern struct events {
    int64_t last_seq;
    uint32_t threads; /* that have made calls */
} events;

/* Adds a list of arguments, and returns it for the caller to fill before adding another. */
int64_t *event_add_list(struct event *event, enum role role, size_t length);
void event_add(struct event *event, enum role role, int64_t value);

/* The list that was added for a role, or NULL. */
const int64_t *event_list(const struct event *event, enum role role, size_t *length);

void event_enter(struct event *event);

/* Marks the moment at which the real call returned. */
void event_returned(void);
void event_exit(struct event *event, int result, uintptr_t failed_poll_place);

/* Writes how an operation ended. */
void event_complete(struct journal_completion completion);

/* Whether the journal ends in a run of failed polls, some of them made from that place. */
bool event_in_poll_run(uintptr_t place);
void event_extend_poll_run(void);

/* A handle for something about to be defined. */
int64_t event_new_handle(void);

/* Writes a definition, and frees its arguments. */
void event_define(struct event *definition);
void event_undefine(int64_t handle);

/* Defines the window of memory that peers name by address, with no order among accesses. Returns its handle.
 */
int64_t event_define_dynamic_window(void);

#endif
