/* The MPI layer of the recorder. Every generated wrapper calls mpi_intercept, which takes these steps:
 * 1. It picks the handler for the operation's kind (intercept.c).
 * 2. It decodes the arguments to values that are the same for every MPI (arguments.c).
 * 3. It runs the handler's steps around the real call (../call.c).
 *
 * The other files hold the handlers, and track communicators, datatypes, requests, windows and files.
 * Every function but mpi_intercept needs the recorder's lock. */
#ifndef VERBATIM_MPI_H
#define VERBATIM_MPI_H

#include "../cached_malloc.h"
#include "../call.h"
#include "../descriptor.h"
#include "../transfer.h"

/* The body of every generated wrapper. Any thread may call it. */
int mpi_intercept(enum operation_id operation, bool profiling_name, word arguments[ABI_MAX_PARAMS],
                  void *return_address, void *frame);

extern const struct handler mpi_init_handler, mpi_finalize_handler, mpi_unmodelled_handler,
    mpi_memory_handler, mpi_message_handler, mpi_probe_handler, mpi_ready_handler, mpi_wait_handler,
    mpi_request_handler, mpi_cancel_handler, mpi_collective_handler, mpi_local_handler, mpi_comm_handler,
    mpi_type_handler, mpi_window_handler, mpi_access_handler, mpi_sync_handler, mpi_info_handler,
    mpi_file_handler, mpi_file_access_handler, mpi_file_end_handler, mpi_convert_handler,
    mpi_operator_handler, mpi_query_handler;

/* Arguments. */

/* How to decode an operation's parameters. It is worked out once for each operation. */
struct signature {
    bool is_keyed;    /* the arguments' values determine the description, so it can be cached */
    unsigned decoded; /* a bit for each parameter that mpi_decode reads; handlers read the rest */
    word key_masks[ABI_MAX_PARAMS]; /* the bits of each argument that go into a descriptor's key */
};

void mpi_read_signature(const struct call *call, struct signature *signature);

/* Fills the call from its cached descriptor if it has one. Otherwise it adds to the event every argument
 * whose meaning does not depend on the kind of call. Either way it sets all of the event's fields. */
void mpi_decode(struct call *call, const struct signature *signature);

/* Reads the call's tags, which a descriptor's key leaves out. The `per_call` steps call it. */
void mpi_decode_tags(struct call *call);

/* mpi_item decodes item `index` of an array argument other than one of datatypes. mpi_scalar decodes a
 * single argument, or returns 0 if the call has none with that role. */
int64_t mpi_item(const struct call *call, enum role role, int64_t index);
int64_t mpi_scalar(const struct call *call, enum role role);
int64_t mpi_length(const struct call *call); /* of the call's arrays; 1 if it takes none */
enum encoding mpi_encoding(const struct call *call, enum role role);

/* Whether an array argument of that length can be read. */
bool mpi_array_readable(const struct call *call, enum role role, int64_t length);

/* The handle that the argument points to, or 0. */
word mpi_handle_at(const struct call *call, enum role role);

/* Maps this library's MPI_ANY_SOURCE, MPI_PROC_NULL and MPI_ROOT to the trace's values. Any other negative
 * rank becomes STRANGER. */
int64_t mpi_neutral_rank(int rank);

/* Sets a buffer to the one segment that the call's arguments for that side describe. */
void mpi_set_buffer(struct buffer *buffer, const struct call *call, enum side arguments);

/* Copies a string argument, and returns whether all of it could be read. */
bool mpi_read_text(const struct call *call, enum role role, char *text, size_t room);
enum representation mpi_representation(const struct call *call);

/* Answers: the values that the library returns to the program, such as sizes, extents and counts. */

/* Records the value that the library gave, and the right value if that is known. */
void mpi_write_answer(int64_t owner, enum question question, int64_t given, int64_t right);

/* Checks a query that has returned. Only queries with a wrong answer are recorded. */
bool mpi_answer_is_wrong(const struct call *call);

/* Datatypes. */

/* The layout of a datatype handle, or NULL if it is not known. The caller gets no reference. */
struct layout *mpi_type(word handle);
struct layout *mpi_type_byte(void);
bool mpi_type_is_predefined(word handle);

/* The same as mpi_type, but NULL for a predefined type that no call has used yet. */
const struct layout *mpi_type_in_use(word handle);

/* How many bytes an item has in external32, or -1 if the standard does not say. */
int64_t mpi_external_size(const struct layout *layout);
/* Builds the layout that a datatype constructor has made, with one reference; or returns NULL. */
struct layout *mpi_construct_type(const struct call *call);

/* Communicators. */

struct comm {
    int64_t id, rank, size;
    int64_t remote_size;    /* 0 unless it is an intercommunicator */
    int64_t collectives;    /* how many have been called on the communicator */
    bool allows_overtaking; /* the info key mpi_assert_allow_overtaking has been set */
    /* The members are runs of world ranks, each as (first, step, count). The other lists describe the
     * topology, if there is one. */
    struct list {
        int64_t *items, count;
    } members, remote_members, sources, destinations, dims, periods;
};

struct comm *mpi_comm(word handle);

/* These learn this process's rank and the world group, once MPI_Init or MPI_Session_init has returned.
 * They do nothing if those are known already. */
void mpi_join_world(void);
void mpi_join_session(word session);

/* Call these before MPI_Session_finalize and MPI_Finalize. The second says if a session stays open. */
void mpi_leave_session(word session);
bool mpi_leave_world(void);

/* Adds a group's members to an event, as runs of world ranks. */
void mpi_add_group(struct event *event, enum role role, word group);

void mpi_set_topology(struct comm *comm, word handle, const struct comm *parent, const struct call *call);
struct list mpi_copy_list(const int64_t *items, int64_t count);

/* Requests. */

/* The entry and exit steps of a call that creates a transfer. mpi_post starts the transfer unless it is
 * persistent. mpi_posted completes it if the call was blocking or failed, and otherwise registers it under
 * its request handle. */
void mpi_post(struct call *call);
void mpi_posted(struct call *call);

void mpi_register_request(word handle, struct transfer *transfer);
struct transfer *mpi_request(word handle);

/* Replaces MPI_STATUS_IGNORE or MPI_STATUSES_IGNORE with room of ours, so that the library writes
 * statuses; and sets call->statuses. */
void mpi_keep_statuses(struct call *call, int64_t count);
/* Turns a status, which may be 0, and an error code into a completion record. */
struct journal_completion mpi_read_status(const struct transfer *transfer, word status, int error);

/* Whether a status is the program's own, and not one that stands in for MPI_STATUS_IGNORE. */
bool mpi_status_is_wanted(word status);

/* The number of bytes that a status reports, or a negative number if the library cannot say. */
int64_t mpi_status_bytes(word status);

/* Records what is wrong with the status of a receive from MPI_PROC_NULL. */
void mpi_check_null_status(int64_t owner, word status);

/* Returns the seq of the matched probe that returned an MPI_Message, or 0, and forgets the handle. */
int64_t mpi_take_message(word handle);

/* Windows. */

struct window {
    int64_t id, rank, size, unit; /* `unit` is this rank's displacement unit */
    uintptr_t allocated;          /* its memory, if the library allocated it */
    bool dynamic;
    bool was_relaxed_later;       /* by MPI_Win_set_info, so its definition does not say so */
    struct transfer **pending;    /* for each target, its incomplete accesses, newest first */
    struct list busy_targets;     /* the targets whose `pending` is not NULL */
    int64_t requests_until_sweep; /* see sweep_now_and_then */
};

struct window *mpi_window(word handle);

/* Completes at the origin the accesses to one target, or to all targets if that is ANY. */
void mpi_complete_accesses(const struct call *call, int64_t target);

/* Info keys. */

extern bool mpi_any_comm_allows_overtaking;

/* Each reads the info argument of a call that has succeeded, if it takes one. */
void mpi_read_comm_info(struct comm *comm, const struct call *call);
bool mpi_has_relaxed_ordering(word window, const struct call *call);

#endif
