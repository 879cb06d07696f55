/* Writes calls and definitions to the journal. */
#ifndef VERBATIM_EVENT_H
#define VERBATIM_EVENT_H

#include "journal_writer.h"

/* A call or a definition, as it is built up for the journal. */
struct event {
    enum operation_id operation;
    bool lists_new_seqs;      /* its arguments are a list of the seqs of recent calls */
    int64_t seq;              /* 0 until its entry is written */
    int64_t began;            /* the time of entry, if the entry is written after the call returned; or 0 */
    int64_t *args;            /* from cached_malloc, unless it is args_room */
    const int64_t *args_room; /* space inside the struct call, or NULL */
    size_t arg_count, arg_capacity;
    struct site *site;
    /* The serial number of the descriptor that supplied all fields but the tags and flags; or 0. */
    uint64_t descriptor;
    int64_t field[FIELD_COUNT];
};

extern struct events {
    int64_t last_seq;
    uint32_t threads; /* how many have made calls */
} events;

/* Adds a list of arguments, and returns it for the caller to fill before adding another. */
int64_t *event_add_list(struct event *event, enum role role, size_t length);
void event_add(struct event *event, enum role role, int64_t value);

/* The list that was added for a role, or NULL. */
const int64_t *event_list(const struct event *event, enum role role, size_t *length);

/* Writes the event's entry, and gives the event its seq. */
void event_enter(struct event *event);

/* Marks the moment at which the real call returned. */
void event_returned(void);
/* Writes the exit. `failed_poll_place` is the return address of a poll that found nothing, and otherwise
 * 0. */
void event_exit(struct event *event, int result, uintptr_t failed_poll_place);

/* The age by which the next short snapshot or completion names an earlier seq. */
uint64_t event_age(int64_t seq);

/* Writes how an operation ended. */
void event_complete(struct journal_completion completion);

/* Consecutive failed polls share one exit record, which counts them. The first function says whether the
 * journal ends in such a run and a poll from the return address `place` may join it. The second counts one
 * more poll. */
bool event_in_poll_run(uintptr_t place);
void event_extend_poll_run(void);

/* A handle for something about to be defined. */
int64_t event_new_handle(void);

/* Writes a definition, and frees its arguments. */
void event_define(struct event *definition);
void event_undefine(int64_t handle);

/* Defines a window whose memory peers name by address, and whose accesses are unordered. Returns its
 * handle. */
int64_t event_define_dynamic_window(void);

#endif
