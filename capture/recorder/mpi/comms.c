/* Communicators. The recorder makes only local queries, and never communicates. The checker works out
 * later which communicators of different ranks are the same. */
#include <stdlib.h>
#include <string.h>

#include "../job.h"
#include "../map.h"
#include "groups.h"
#include "mpi.h"

static struct map comms;
static struct list sessions; /* the handles of those that are open */

/* The group of all processes. It must not outlive what it came from: MPI_COMM_WORLD, or else a session. */
static word world_group;
static bool world_known, rank_known, group_is_worlds;

struct comm *mpi_comm(word handle) {
    return map_get(&comms, handle);
}

struct list mpi_copy_list(const int64_t *items, int64_t count) {
    struct list list = {recorder_allocate(count, sizeof *items), count};
    if (count > 0)
        memcpy(list.items, items, count * sizeof *items);
    return list;
}

/* Compresses ranks to runs of (first, step, count), which keep a regular group short in a job of any size. */
static struct list runs_of(const int *ranks, int count) {
    struct list runs = {recorder_allocate(3 * (count / 2 + 1), sizeof(int64_t)), 0};
    for (int first = 0, next; first < count; first = next) {
        int step = first + 1 < count ? ranks[first + 1] - ranks[first] : 0;
        for (next = first + 1; next < count && ranks[next] - ranks[next - 1] == step; next++)
            ;
        runs.items[runs.count++] = ranks[first];
        runs.items[runs.count++] = step;
        runs.items[runs.count++] = next - first;
    }
    runs.items = recorder_resize(runs.items, runs.count, sizeof(int64_t));
    return runs;
}

/* The world ranks of a group's first `count` members, as runs. A process from outside the world group is a
 * STRANGER. */
static struct list members_of(word group, int count) {
    int *world_ranks = recorder_allocate(count, sizeof *world_ranks);
    for (int i = 0; i < count; i++)
        world_ranks[i] = group == world_group ? i : STRANGER;
    if (world_group && group != world_group)
        mpi_find_in_world(group, count, world_group, world_ranks);
    for (int i = 0; i < count; i++)
        world_ranks[i] = world_ranks[i] < 0 ? STRANGER : world_ranks[i];
    struct list runs = runs_of(world_ranks, count);
    free(world_ranks);
    return runs;
}

static void add_list(struct event *event, enum role role, struct list list) {
    if (list.count > 0)
        memcpy(event_add_list(event, role, list.count), list.items, list.count * sizeof *list.items);
}

void mpi_add_group(struct event *event, enum role role, word group) {
    int size = 0;
    ABI_CALL(Group_size, group, (word)&size);
    struct list members = members_of(group, size);
    add_list(event, role, members);
    free(members.items);
}

static void query_members(struct comm *comm, word handle) {
    int rank = 0, size = 0, inter = 0;
    word group = 0;
    ABI_CALL(Comm_rank, handle, (word)&rank);
    comm->rank = rank;
    /* The size is that of the communicator, not of its group: if a topology leaves ranks out, MPICH 5.0
     * still gives it the parent's whole group. */
    ABI_CALL(Comm_size, handle, (word)&size);
    ABI_CALL(Comm_group, handle, (word)&group);
    comm->members = members_of(group, comm->size = size);
    ABI_CALL(Group_free, (word)&group);
    ABI_CALL(Comm_test_inter, handle, (word)&inter);
    if (!inter)
        return;
    ABI_CALL(Comm_remote_group, handle, (word)&group);
    ABI_CALL(Comm_remote_size, handle, (word)&size);
    comm->remote_members = members_of(group, comm->remote_size = size);
    ABI_CALL(Group_free, (word)&group);
}

#define EACH_LIST(comm) (struct list *list = &(comm)->members; list <= &(comm)->periods; list++)

static void forget(word handle) {
    struct comm *comm = map_remove(&comms, handle);
    descriptors_outdate();
    if (!comm)
        return;
    event_undefine(comm->id);
    for
        EACH_LIST(comm)
    free(list->items);
    free(comm);
}

static void define(struct comm *comm, word handle, int64_t parent) {
    forget(handle);
    map_put(&comms, handle, comm);
    descriptors_outdate();
    comm->id = event_new_handle();
    struct event definition = {.operation = OPERATION_verbatim_communicator,
                               .field = {[FIELD_HANDLE] = comm->id,
                                         [FIELD_OBJECT] = parent,
                                         [FIELD_FLAGS] = comm->dims.items ? FLAG_CARTESIAN : 0}};
    event_add(&definition, ROLE_RANK, comm->rank);
    add_list(&definition, ROLE_MEMBERS, comm->members);
    add_list(&definition, ROLE_REMOTE_MEMBERS, comm->remote_members);
    add_list(&definition, ROLE_SOURCES, comm->sources);
    add_list(&definition, ROLE_DESTINATIONS, comm->destinations);
    event_define(&definition);
}

static struct comm *query(word handle) {
    struct comm *comm = recorder_allocate(1, sizeof *comm);
    query_members(comm, handle);
    return comm;
}

/* Copies the parent, since the result of MPI_Comm_idup may not be queried before its request completes. */
static struct comm *duplicate(const struct comm *parent) {
    struct comm *comm = recorder_allocate(1, sizeof *comm);
    *comm = *parent;
    comm->collectives = 0;
    for
        EACH_LIST(comm)
    if (list->items)
        *list = mpi_copy_list(list->items, list->count);
    return comm;
}

/* Notes this process's rank and the library's version, the first time. */
static void announce(void) {
    if (rank_known)
        return;
    rank_known = true;
    int rank = -1, size = 0, length;
    ABI_CALL(Group_rank, world_group, (word)&rank);
    ABI_CALL(Group_size, world_group, (word)&size);
    static char version[ABI_VERSION_BYTES];
    ABI_CALL(Get_library_version, (word)version, (word)&length);
    journal_note("library", "MPI=%s", version);
    job_announce(rank, size);
}

static void free_world_group(void) {
    if (world_group)
        ABI_CALL(Group_free, (word)&world_group);
    world_group = 0;
    group_is_worlds = false;
}

COLD static void join_world_if_started(void) {
    int started = 0;
    if (ABI_CALL(Initialized, (word)&started) != 0 || !started)
        return;
    world_known = true;
    word world = abi_predefined("MPI_COMM_WORLD"), self = abi_predefined("MPI_COMM_SELF");
    free_world_group();
    ABI_CALL(Comm_group, world, (word)&world_group);
    group_is_worlds = true;
    announce();
    define(query(world), world, 0);
    define(query(self), self, 0);
}

void mpi_join_world(void) {
    if (!world_known)
        join_world_if_started();
}

static void take_group_from_session(void) {
    if (world_group || sessions.count == 0)
        return;
    ABI_CALL(Group_from_session_pset, sessions.items[0], (word) "mpi://WORLD", (word)&world_group);
    if (world_group)
        announce();
}

void mpi_join_session(word session) {
    sessions.items = recorder_resize(sessions.items, sessions.count + 1, sizeof *sessions.items);
    sessions.items[sessions.count++] = session;
    take_group_from_session();
}

void mpi_leave_session(word session) {
    for (int64_t i = 0; i < sessions.count; i++)
        if (sessions.items[i] == (int64_t)session)
            sessions.items[i] = sessions.items[--sessions.count];
    if (group_is_worlds)
        return;
    free_world_group();
    take_group_from_session();
}

bool mpi_leave_world(void) {
    if (sessions.count == 0)
        return false;
    free_world_group();
    take_group_from_session();
    return true;
}

static void describe(struct call *call) {
    if (call->operation->kind == KIND_CREATE_COMM)
        return;
    call->freed_handle = mpi_handle_at(call, ROLE_HANDLE);
    struct comm *comm = mpi_comm(call->freed_handle);
    call->event.field[FIELD_OBJECT] = comm ? comm->id : 0;
}

static void leave(struct call *call) {
    if (call->result != 0)
        return;
    if (call->operation->kind == KIND_FREE_COMM) {
        /* Another thread may have been given the same handle already. */
        struct comm *comm = mpi_comm(call->freed_handle);
        if (comm && comm->id == call->event.field[FIELD_OBJECT])
            forget(call->freed_handle);
        return;
    }
    word handle = mpi_handle_at(call, ROLE_HANDLE);
    const struct comm *parent = mpi_comm(abi_handle(call_argument(call, ROLE_COMM)));
    bool is_duplicate = call->operation->variant == VARIANT_DUPLICATE;
    if (handle == abi_predefined("MPI_COMM_NULL"))
        return;
    if (is_duplicate && !parent)
        return forget(handle);
    struct comm *comm = is_duplicate ? duplicate(parent) : query(handle);
    mpi_set_topology(comm, handle, parent, call);
    mpi_read_comm_info(comm, call);
    /* A bridge's members do not all share the communicator that its call names, so it has no parent. */
    define(comm, handle, parent && call->operation->variant != VARIANT_BRIDGE ? parent->id : 0);
    call->event.field[FIELD_HANDLE] = comm->id;
}

const struct handler mpi_comm_handler = {.describe = describe, .exit = leave};
