/* Every collective but the neighbourhood ones, in every form. Each scenario is one kind of communicator
 * or of buffer. From 3 to 24 ranks. WRONG is followed by the name of the call. */
#include "blocks.h"
#include "forms.h"

enum { EVERYONE = MOST_PEERS };

static MPI_Comm comm;
static bool inter, in_place;
static int me, members;
/* The ranks that this one exchanges with, and their ranks in the world, which key the data. */
static int peers, world_rank_of[MOST_PEERS];
/* The root argument; on an intercommunicator, a rank in the root's group is neither root nor leaf. */
static int root;
static bool is_root, is_leaf;

static int key(int sender, int receiver) { return sender * (EVERYONE + 1) + receiver; }

/* Symmetric, as an in-place MPI_Alltoallv needs. */
static int varied_count(int one, int other) { return 1 + (one + other) % BLOCK; }

static struct blocks prepare(bool varied, int other) {
    int counts[MOST_PEERS];
    for (int i = 0; i < peers; i++)
        counts[i] = varied_count(world_rank_of[i], other);
    blank_buffers();
    return lay_out(peers, varied ? counts : NULL);
}

static int own_count(bool varied) { return varied ? varied_count(rank, EVERYONE) : BLOCK; }

static void fill_for_each_peer(int *buffer, const struct blocks *blocks) {
    for (int i = 0; i < peers; i++)
        fill(buffer + blocks->places[i], blocks->counts[i], key(rank, world_rank_of[i]));
}

static void expect_from_each_peer(const char *call, const struct blocks *blocks, int receiver) {
    for (int i = 0; i < peers; i++)
        expect_filled(call, in + blocks->places[i], blocks->counts[i], key(world_rank_of[i], receiver));
}

/* Fills this rank's share of a gather, and returns the send buffer argument. */
static const void *contribute(const struct blocks *blocks, bool varied, bool receives) {
    bool own_block = in_place && receives;
    fill(own_block ? in + blocks->places[me] : out, own_count(varied), key(rank, EVERYONE));
    return own_block ? MPI_IN_PLACE : out;
}

static void broadcast(void) {
    blank_buffers();
    if (is_root)
        fill(in, BLOCK, 0);
    const char *call = COLLECTIVE(Bcast, Ibcast, in, BLOCK, MPI_INT, root, comm);
    if (is_leaf)
        expect_filled(call, in, BLOCK, 0);
}

static void gather(void) {
    for (int varied = 0; varied < 2; varied++, renew_patterns()) {
        struct blocks blocks = prepare(varied, EVERYONE);
        const void *from = contribute(&blocks, varied, is_root);
        const char *call =
            varied ? COLLECTIVE(Gatherv, Igatherv, from, own_count(varied), MPI_INT, in, blocks.counts,
                                blocks.places, MPI_INT, root, comm)
                   : COLLECTIVE(Gather, Igather, from, BLOCK, MPI_INT, in, BLOCK, MPI_INT, root, comm);
        if (is_root)
            expect_from_each_peer(call, &blocks, EVERYONE);
    }
}

static void scatter(void) {
    for (int varied = 0; varied < 2; varied++, renew_patterns()) {
        struct blocks blocks = prepare(varied, EVERYONE);
        fill_for_each_peer(out, &blocks);
        void *into = in_place && is_root ? MPI_IN_PLACE : in;
        const char *call =
            varied ? COLLECTIVE(Scatterv, Iscatterv, out, blocks.counts, blocks.places, MPI_INT, into,
                                own_count(varied), MPI_INT, root, comm)
                   : COLLECTIVE(Scatter, Iscatter, out, BLOCK, MPI_INT, into, BLOCK, MPI_INT, root, comm);
        if (is_leaf)
            expect_filled(call, in, own_count(varied), key(world_rank_of[root], rank));
    }
}

static void allgather(void) {
    for (int varied = 0; varied < 2; varied++, renew_patterns()) {
        struct blocks blocks = prepare(varied, EVERYONE);
        const void *from = contribute(&blocks, varied, true);
        const char *call =
            varied ? COLLECTIVE(Allgatherv, Iallgatherv, from, own_count(varied), MPI_INT, in, blocks.counts,
                                blocks.places, MPI_INT, comm)
                   : COLLECTIVE(Allgather, Iallgather, from, BLOCK, MPI_INT, in, BLOCK, MPI_INT, comm);
        expect_from_each_peer(call, &blocks, EVERYONE);
    }
}

static void alltoall(void) {
    enum { REGULAR, V, W };
    for (int variant = REGULAR; variant <= W; variant++, renew_patterns()) {
        struct blocks b = prepare(variant != REGULAR, rank);
        fill_for_each_peer(in_place ? in : out, &b);
        const void *from = in_place ? MPI_IN_PLACE : out;
        const char *call;
        if (variant == REGULAR)
            call = COLLECTIVE(Alltoall, Ialltoall, from, BLOCK, MPI_INT, in, BLOCK, MPI_INT, comm);
        else if (variant == V)
            call = COLLECTIVE(Alltoallv, Ialltoallv, from, b.counts, b.places, MPI_INT, in, b.counts,
                              b.places, MPI_INT, comm);
        else
            call = COLLECTIVE(Alltoallw, Ialltoallw, from, b.counts, b.byte_places, b.types, in, b.counts,
                              b.byte_places, b.types, comm);
        expect_from_each_peer(call, &b, rank);
    }
}

/* Fills this rank's operands, and returns the send buffer argument. */
static const void *operands(bool receives) {
    renew_patterns();
    blank_buffers();
    fill(in_place && receives ? in : out, CAPACITY, rank);
    return in_place && receives ? MPI_IN_PLACE : out;
}

static void expect_sums(const char *call, int first_peers, int first_element, int count) {
    int want[CAPACITY] = {0};
    for (int peer = 0; peer < first_peers; peer++)
        for (int i = 0; i < count; i++)
            want[i] += pattern(world_rank_of[peer], first_element + i);
    expect_equal(call, in, want, count);
}

static void reduce(void) {
    const void *from = operands(is_root);
    const char *call = COLLECTIVE(Reduce, Ireduce, from, in, BLOCK, MPI_INT, MPI_SUM, root, comm);
    if (is_root)
        expect_sums(call, peers, 0, BLOCK);
    from = operands(true);
    expect_sums(COLLECTIVE(Allreduce, Iallreduce, from, in, BLOCK, MPI_INT, MPI_SUM, comm), peers, 0, BLOCK);
}

/* The two groups of an intercommunicator must scatter the same total. */
static void reduce_and_scatter(void) {
    int each = 2 * peers, counts[MOST_PEERS];
    const void *from = operands(true);
    expect_sums(COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, from, in, inter ? each : BLOCK,
                           MPI_INT, MPI_SUM, comm),
                peers, me * (inter ? each : BLOCK), inter ? each : BLOCK);

    for (int i = 0; i < members; i++)
        counts[i] = inter ? each : 1 + i % 3;
    int first = 0;
    for (int i = 0; i < me; i++)
        first += counts[i];
    from = operands(true);
    expect_sums(COLLECTIVE(Reduce_scatter, Ireduce_scatter, from, in, counts, MPI_INT, MPI_SUM, comm), peers,
                first, counts[me]);
}

static void scan(void) {
    if (inter)
        return;
    const void *from = operands(true);
    expect_sums(COLLECTIVE(Scan, Iscan, from, in, BLOCK, MPI_INT, MPI_SUM, comm), me + 1, 0, BLOCK);
    from = operands(true);
    const char *call = COLLECTIVE(Exscan, Iexscan, from, in, BLOCK, MPI_INT, MPI_SUM, comm);
    if (me > 0)
        expect_sums(call, me, 0, BLOCK);
}

static void barrier(void) { (void)COLLECTIVE(Barrier, Ibarrier, comm); }

static void find_peers(void) {
    MPI_Group group, world;
    (inter ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &peers);
    for (int i = 0; i < peers; i++)
        MPI_Group_translate_ranks(group, 1, &i, world, &world_rank_of[i]);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

/* The root is rank 1: of the communicator, or of the group of even ranks. */
static void run_all(MPI_Comm chosen, bool buffers_in_place) {
    int flag;
    comm = chosen;
    in_place = buffers_in_place;
    MPI_Comm_test_inter(comm, &flag);
    inter = flag;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    find_peers();
    is_leaf = inter ? rank % 2 == 1 : me != 1;
    is_root = !is_leaf && me == 1;
    root = !inter || is_leaf ? 1 : is_root ? MPI_ROOT : MPI_PROC_NULL;

    void (*steps[])(void) = {broadcast,          gather, scatter, allgather, alltoall, reduce,
                             reduce_and_scatter, scan,   barrier};
    in_every_form(steps, LENGTH(steps));
}

SCENARIO(world) { run_all(WORLD, false); }

SCENARIO(in_place_on_reversed_ranks) {
    MPI_Comm reversed;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    run_all(reversed, true);
    MPI_Comm_free(&reversed);
}

SCENARIO(intercommunicator) {
    MPI_Comm half, bridge;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &bridge);
    run_all(bridge, false);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
}
