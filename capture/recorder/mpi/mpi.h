/* What the parts of the MPI layer share. */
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
    mpi_request_handler, mpi_collective_handler, mpi_local_handler, mpi_comm_handler, mpi_type_handler,
    mpi_window_handler, mpi_access_handler, mpi_sync_handler, mpi_info_handler, mpi_file_handler,
    mpi_file_access_handler, mpi_file_end_handler, mpi_convert_handler, mpi_operator_handler,
    mpi_query_handler;

/* See call->vary. */
void mpi_vary_message(struct call *call), mpi_vary_collective(struct call *call),
    mpi_vary_access(struct call *call), mpi_vary_wait(struct call *call), mpi_vary_request(struct call *call);

/* Arguments. */

/* What there is to do with the parameters of an operation. */
struct signature {
    bool is_keyed;                  /* its arguments say all that describing a call needs */
    unsigned decoded;               /* a bit for each, but for those that a transfer or a list describes */
    word key_masks[ABI_MAX_PARAMS]; /* the rest of an int's word is undefined */
};

void mpi_read_signature(const struct call *call, struct signature *signature);

/* Fills the event with every argument that can be read without knowing the call, or recalls its descriptor.
 */
void mpi_decode(struct call *call, const struct signature *signature);

/* For a step that varies a call: reads its tags, which are no part of a descriptor's key. */
void mpi_decode_tags(struct call *call);

/* Item `index` of an array argument that is not of types. */
int64_t mpi_item(const struct call *call, enum role role, int64_t index);
int64_t mpi_scalar(const struct call *call, enum role role);
int64_t mpi_length(const struct call *call); /* of its arrays; 1 if it takes none */
enum encoding mpi_encoding(const struct call *call, enum role role);

/* Whether an array argument of that length can be read. */
bool mpi_array_readable(const struct call *call, enum role role, int64_t length);

/* The handle that the argument points to, or 0. */
word mpi_handle_at(const struct call *call, enum role role);

int64_t mpi_neutral_rank(int rank);

/* Sets a buffer to the one segment that the call's arguments for that side describe. */
void mpi_set_buffer(struct buffer *buffer, const struct call *call, enum side arguments);

/* Copies a string argument, and returns whether all of it could be read. */
bool mpi_read_text(const struct call *call, enum role role, char *text, size_t room);
enum representation mpi_representation(const struct call *call);

/* Answers. */

/* Records what the library told the program, and what is right if that is known. */
void mpi_write_answer(int64_t owner, enum question question, int64_t given, int64_t right);

/* For a query that has returned. It tells whether the call must be recorded. */
bool mpi_answer_is_wrong(const struct call *call);

/* Datatypes. */

struct layout *mpi_type(word handle);
struct layout *mpi_type_byte(void);
bool mpi_type_is_predefined(word handle);

/* The same as mpi_type, but NULL for a predefined type that no call has used yet. */
const struct layout *mpi_type_in_use(word handle);

/* How many bytes an item has in external32, or -1 if the standard does not say. */
int64_t mpi_external_size(const struct layout *layout);
struct layout *mpi_construct_type(const struct call *call);

/* Communicators. */

struct comm {
    int64_t id, rank, size;
    int64_t remote_size; /* 0 unless it is an intercommunicator */
    int64_t collectives; /* how many have been called on it */
    bool allows_overtaking;
    struct list {
        int64_t *items, count;
    } members, remote_members, sources, destinations, dims, periods;
};

struct comm *mpi_comm(word handle);

/* Learns this process's place in the job, if the library has started and it is not known yet. */
void mpi_join_world(void);
void mpi_join_session(word session);
void mpi_leave_session(void);

/* Adds a group's members to an event, as runs of world ranks. */
void mpi_add_group(struct event *event, enum role role, word group);

void mpi_set_topology(struct comm *comm, word handle, const struct comm *parent, const struct call *call);
struct list mpi_copy_list(const int64_t *items, int64_t count);

/* Requests. */

/* Starts the call's transfer, unless it is persistent; and ends it or files it under its request. */
void mpi_post(struct call *call);
void mpi_posted(struct call *call);

void mpi_file_request(word handle, struct transfer *transfer);
struct transfer *mpi_request(word handle);

/* Makes sure that the library writes statuses, and sets call->statuses. */
void mpi_keep_statuses(struct call *call, int64_t count);
struct journal_completion mpi_read_status(const struct transfer *transfer, word status, int error);

/* Whether a status is the program's own, and not one that stands in for MPI_STATUS_IGNORE. */
bool mpi_status_is_wanted(word status);

/* How many bytes a status counts. */
int64_t mpi_status_bytes(word status);

/* Records what is wrong with the status of a receive from MPI_PROC_NULL. */
void mpi_check_null_status(int64_t owner, word status);

/* The seq of the matched probe that returned a message, which is then forgotten. */
int64_t mpi_take_message(word handle);

/* Windows. */

struct window {
    int64_t id, rank, size, unit;
    uintptr_t allocated; /* its memory, if the library allocated it */
    bool dynamic;
    bool was_relaxed_later;    /* by MPI_Win_set_info, so its definition does not say so */
    struct transfer **pending; /* for each target */
    struct list busy_targets;
};

struct window *mpi_window(word handle);

/* Ends the accesses to one target, or with ANY to all, at their origin. */
void mpi_complete_accesses(const struct call *call, int64_t target);

/* Info keys. */

extern bool mpi_any_comm_allows_overtaking;

/* Each reads the info argument of a call that has succeeded, if it takes one. */
void mpi_read_comm_info(struct comm *comm, const struct call *call);
bool mpi_has_relaxed_ordering(word window, const struct call *call);

#endif
