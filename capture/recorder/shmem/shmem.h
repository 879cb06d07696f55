/* The SHMEM layer of the recorder, for OpenSHMEM, NVSHMEM and rocSHMEM. It records them in the terms of
 * MPI's one-sided communication: a symmetric object is a window (symmetric.c), and a team is a
 * communicator (teams.c). The functions here need the recorder's lock unless they say otherwise. */
#ifndef VERBATIM_SHMEM_H
#define VERBATIM_SHMEM_H

#include "../backlog.h"
#include "../call.h"
#include "../device/stream.h"

/* A floating-point operand and result, which are not passed in integer registers. `forward` calls the real
 * function with its true signature. */
struct floating {
    void (*forward)(void *next, const word *arguments, struct floating *values);
    long double operand, result;
};

/* The body of every generated wrapper. Any thread may call it. */
word shmem_intercept(enum operation_id operation, const word *arguments, struct floating *floating,
                     void *frame);

/* The same, for a caller that knows the real function. */
word shmem_intercept_to(void *next, enum operation_id operation, const word *arguments,
                        struct floating *floating, void *frame);

enum { SHMEM_FEW_WORDS = 8 };

struct shmem_call {
    struct call call;
    struct floating *floating;
    word returned;
    struct context *context;
    uint64_t covered;      /* how many of the context's accesses a quiet covers */
    struct queued *queued; /* for an on-stream call; see streams.c */
    /* For a wait or a test: the words that it names, at its entry and at its exit. */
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
    enum vendor_id vendor;          /* of its streams, if it has any */
    bool knows_constants;           /* the next three fields are valid */
    enum comparison comparisons[6]; /* by the library's number */
    int signal_set, signal_add;
    bool exposes_statics; /* global and static variables are symmetric */
    bool null_context_is_invalid;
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

/* An address as an offset in a symmetric object. `room` is the bytes from there to the object's end. */
struct place {
    int64_t window; /* 0 if the address is not in any symmetric object that is known */
    int64_t offset, room;
};

struct place shmem_place(uintptr_t address);
/* Defines a symmetric object as a window. It is `fresh` if the library has just allocated it. */
void shmem_expose(uintptr_t start, int64_t size, bool fresh);

/* The executable's variables are symmetric. The first function copies them before the library starts (see
 * window_snapshot_copy_initial), and the second exposes them afterwards. */
unsigned char *shmem_copy_statics(void);
void shmem_expose_statics(const unsigned char *initial_bytes);

void shmem_unexpose_all(void);

/* Returns a reference to the layout of the operation's element, with the stride of that role if the call
 * has one. It is NULL if the stride is too large. */
struct layout *shmem_type(const struct call *call, enum role stride);

/* Teams and contexts. */

/* A team or an active set: the PEs first, first + step, and so on. */
struct team {
    int64_t id, first, step, size, rank;
    int64_t collectives, queued; /* how many collectives were called on it, and how many on streams */
    bool is_split;               /* it has a parent, and a definition of its own */
    struct team *next;
};

struct context {
    int64_t id;             /* 0 for the default */
    int64_t first, step;    /* its team's PEs */
    bool reached_self;      /* it has accessed this PE's own memory since its last quiet */
    struct backlog backlog; /* its accesses that a quiet has yet to complete */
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
