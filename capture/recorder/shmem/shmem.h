/* What the parts of the SHMEM layer share. */
#ifndef VERBATIM_SHMEM_H
#define VERBATIM_SHMEM_H

#include "../backlog.h"
#include "../call.h"
#include "../device/stream.h"

/* Values that do not travel in machine words, and a function that knows how they do. */
struct floating {
    void (*forward)(void *next, const word *arguments, struct floating *values);
    long double operand, result;
};

/* The body of every generated wrapper. Any thread may call it. */
word shmem_intercept(enum operation_id operation, const word *arguments, struct floating *floating,
                     void *frame);

/* The same, for a caller that knows which function comes next. */
word shmem_intercept_to(void *next, enum operation_id operation, const word *arguments,
                        struct floating *floating, void *frame);

enum { SHMEM_FEW_WORDS = 8 };

struct shmem_call {
    struct call call;
    struct floating *floating;
    word returned;
    struct context *context;
    uint64_t covered; /* of the context's backlog */
    struct queued *queued;
    /* A watch's words, as it found them. */
    unsigned char *words;
    uint64_t few_words[SHMEM_FEW_WORDS];
};

static inline struct shmem_call *shmem_call_of(const struct call *call) { return (struct shmem_call *)call; }

extern const struct handler shmem_init_handler, shmem_finalize_handler, shmem_heap_handler,
    shmem_share_handler, shmem_context_handler, shmem_team_handler, shmem_access_handler, shmem_sync_handler,
    shmem_lock_handler, shmem_watch_handler, shmem_collective_handler, shmem_stream_handler;

const struct handler *shmem_handler_of(enum kind kind);

/* What differs between the libraries. */
struct dialect {
    const char *name;
    enum vendor_id vendor; /* of its streams, if it has any */
    bool knows_constants;
    enum comparison comparisons[6]; /* by the library's number */
    int signal_set, signal_add;
    bool exposes_statics;
    int (*my_pe)(void), (*n_pes)(void);
    int (*team_n_pes)(word team), (*team_translate_pe)(word team, int pe, word other);
    word team_world;
    size_t team_size; /* of a handle */
};

/* Set when the library starts. */
extern struct dialect shmem;
void shmem_start(struct dialect dialect);

/* An argument that is a number of any width. */
int64_t shmem_number(const struct call *call, enum role role);

/* The bytes of an operand, or of the result. */
const void *shmem_value(const struct call *call, enum role role);
const void *shmem_result(const struct call *call);

/* Symmetric memory. */

struct place {
    int64_t window; /* 0 if the address is not in any symmetric object that is known */
    int64_t offset, room;
};

struct place shmem_place(uintptr_t address);
void shmem_expose(uintptr_t start, int64_t size, bool fresh);

/* The executable's variables are symmetric. The copy is that of window_snapshot_copy_initial. */
unsigned char *shmem_copy_statics(void);
void shmem_expose_statics(const unsigned char *initial_bytes);

void shmem_withdraw_all(void);

/* The operation's element, with a stride if the call has one of that role. It returns a reference. */
struct layout *shmem_type(const struct call *call, enum role stride);

/* Teams and contexts. */

struct team {
    int64_t id, first, step, size, rank;
    int64_t collectives, queued; /* how many have been called on it, and enqueued */
    struct team *next;
};

struct context {
    int64_t id;          /* 0 for the default */
    int64_t first, step; /* its team's PEs */
    bool reached_self;   /* since it was last quiet */
    struct backlog backlog;
};

extern struct team shmem_world;

void shmem_join_world(int size);

/* The team or the active set that a call names, or else the world. NULL if it cannot be told. */
struct team *shmem_team(const struct call *call);
struct context *shmem_context(const struct call *call);

/* For a call that completes its context's accesses: at its entry, and at its exit. */
void shmem_quiet_enter(struct call *call);
void shmem_quiet_exit(struct call *call);

#endif
