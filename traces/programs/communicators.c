/* Every way to make a communicator within a job. Four ranks. Each scenario makes two alike and crosses
 * their messages, so a checker that confuses the two, or their ranks, matches the wrong payloads. */
#include "scenario.h"

enum { COUNT = 8 };

static MPI_Group group_of(MPI_Comm comm) {
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return group;
}

/* On an intercommunicator, whose groups are of one size here, `to` and `from` are remote ranks. */
static void cross_messages(MPI_Comm comms[2]) {
    int me, size, out[2][COUNT], in[COUNT], sender;
    MPI_Request sends[2];
    MPI_Status statuses[2];
    MPI_Comm_rank(comms[0], &me);
    MPI_Comm_size(comms[0], &size);
    int to = (me + 1) % size, from = (me + size - 1) % size;
    for (int i = 0; i < 2; i++) {
        fill(out[i], COUNT, 2 * rank + i);
        out[i][COUNT - 1] = rank;
        MPI_Isend(out[i], COUNT, MPI_INT, to, 0, comms[i], &sends[i]);
    }
    for (int i = 1; i >= 0; i--) {
        MPI_Recv(in, COUNT, MPI_INT, from, 0, comms[i], MPI_STATUS_IGNORE);
        sender = in[COUNT - 1];
        expect_filled("MPI_Recv", in, COUNT - 1, 2 * sender + i);
    }
    MPI_Waitall(2, sends, statuses);
    MPI_Allreduce(out[0], in, COUNT, MPI_INT, MPI_MAX, comms[1]);
}

static void use_two(void (*make)(MPI_Comm *)) {
    MPI_Comm comms[2];
    make(&comms[0]);
    make(&comms[1]);
    if (comms[0] == MPI_COMM_NULL)
        return;
    cross_messages(comms);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

#define CONSTRUCTOR(name)                                                                                    \
    static void make_##name(MPI_Comm *made);                                                                 \
    SCENARIO(name) { use_two(make_##name); }                                                                 \
    static void make_##name(MPI_Comm *made)

CONSTRUCTOR(dup) { MPI_Comm_dup(WORLD, made); }
CONSTRUCTOR(dup_of_self) { MPI_Comm_dup(MPI_COMM_SELF, made); }
CONSTRUCTOR(dup_with_info) { MPI_Comm_dup_with_info(WORLD, MPI_INFO_NULL, made); }
CONSTRUCTOR(split) { MPI_Comm_split(WORLD, rank % 2, -rank, made); }
CONSTRUCTOR(split_without_one) { MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : 0, 0, made); }
CONSTRUCTOR(split_type) { MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, made); }

CONSTRUCTOR(idup) {
    MPI_Request request;
    MPI_Comm_idup(WORLD, made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Group three_shuffled(void) {
    MPI_Group world = group_of(WORLD), chosen;
    MPI_Group_incl(world, 3, (int[]){3, 0, 2}, &chosen);
    MPI_Group_free(&world);
    return chosen;
}

CONSTRUCTOR(create) {
    MPI_Group chosen = three_shuffled();
    MPI_Comm_create(WORLD, chosen, made);
    MPI_Group_free(&chosen);
}

/* Rank 1 makes no call, so afterwards the ranks have made different numbers of communicators. */
CONSTRUCTOR(create_group) {
    MPI_Group chosen = three_shuffled();
    *made = MPI_COMM_NULL;
    if (rank != 1)
        MPI_Comm_create_group(WORLD, chosen, 5, made);
    MPI_Group_free(&chosen);
}

/* The first call is not collective over the parent, so the ranks need not agree on its order with the second. */
#ifdef MPICH
SCENARIO(create_group_beside_idup) {
    MPI_Comm comms[2];
    MPI_Request request;
    MPI_Group everyone = group_of(WORLD);
    for (int turn = 0; turn < 2; turn++)
        if (turn == rank % 2)
            MPI_Comm_create_group(WORLD, everyone, 0, &comms[0]);
        else
            MPI_Comm_idup(WORLD, &comms[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    cross_messages(comms);
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
    MPI_Group_free(&everyone);
}
#endif

CONSTRUCTOR(cart) { MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){1, 0}, 1, made); }
CONSTRUCTOR(graph) { MPI_Graph_create(WORLD, 3, (int[]){1, 3, 4}, (int[]){1, 0, 2, 1}, 0, made); }

CONSTRUCTOR(dist_graph) {
    MPI_Dist_graph_create(WORLD, 1, &left, (int[]){1}, &right, (int[]){1}, MPI_INFO_NULL, 0, made);
}

CONSTRUCTOR(dist_graph_adjacent) {
    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, (int[]){1}, 1, &right, (int[]){1}, MPI_INFO_NULL, 0,
                                   made);
}

/* The parent is freed at once, so its handle comes round again. */
#define DERIVED(name, parent_kind, call)                                                                     \
    CONSTRUCTOR(name) {                                                                                      \
        MPI_Comm parent;                                                                                     \
        make_##parent_kind(&parent);                                                                         \
        call;                                                                                                \
        MPI_Comm_free(&parent);                                                                              \
    }

DERIVED(cart_sub, cart, MPI_Cart_sub(parent, (int[]){1, 0}, made))
DERIVED(intercomm, split, MPI_Intercomm_create(parent, 0, WORLD, 3 - rank % 2, 7, made))
DERIVED(intercomm_dup, intercomm, MPI_Comm_dup(parent, made))
DERIVED(intercomm_split, intercomm, MPI_Comm_split(parent, rank / 2, 0, made))
static void create_without_first(MPI_Comm parent, MPI_Comm *made) {
    MPI_Group side = group_of(parent), chosen;
    MPI_Group_excl(side, 1, (int[]){0}, &chosen);
    MPI_Comm_create(parent, chosen, made);
    MPI_Group_free(&side);
    MPI_Group_free(&chosen);
}

DERIVED(intercomm_without_leaders, intercomm, create_without_first(parent, made))
DERIVED(intercomm_merge, intercomm, MPI_Intercomm_merge(parent, rank % 2 == 0, made))

#if MPI_VERSION >= 4
CONSTRUCTOR(idup_with_info) {
    MPI_Request request;
    MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CONSTRUCTOR(from_group) {
    MPI_Group world = group_of(WORLD);
    MPI_Comm_create_from_group(world, "everyone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, made);
    MPI_Group_free(&world);
}

CONSTRUCTOR(intercomm_from_groups) {
    MPI_Group world = group_of(WORLD), sides[2];
    for (int side = 0; side < 2; side++)
        MPI_Group_incl(world, 2, (int[]){side, side + 2}, &sides[side]);
    MPI_Intercomm_create_from_groups(sides[rank % 2], 0, sides[1 - rank % 2], 0, "bridge", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, made);
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
    MPI_Group_free(&world);
}

static MPI_Session session;

static void make_from_session(MPI_Comm *made) {
    MPI_Group world;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "session", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, made);
    MPI_Group_free(&world);
}

SCENARIO(from_session) {
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    use_two(make_from_session);
    MPI_Session_finalize(&session);
}
#endif
