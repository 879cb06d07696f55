/* The neighbourhood collectives in every form, on each kind of topology. Three ranks or more.
 * WRONG is followed by the name of the call. */
#include "blocks.h"
#include "forms.h"

enum { DEGREE = 2, EVERYONE = DEGREE };

static MPI_Comm comm;
/* For each block that arrives: who sends it, and from which of its own blocks. */
static struct edge { int sender, slot; } edges[DEGREE];

static int key(int sender, int slot) { return sender * (EVERYONE + 1) + slot; }
static int varied_count(int sender, int slot) { return 1 + (sender + 3 * slot) % BLOCK; }

static struct blocks outgoing, incoming;

static void prepare(bool varied, bool personal) {
    int send_counts[DEGREE], receive_counts[DEGREE];
    for (int i = 0; i < DEGREE; i++) {
        int sender = edges[i].sender == MPI_PROC_NULL ? 0 : edges[i].sender;
        send_counts[i] = varied_count(rank, personal ? i : EVERYONE);
        receive_counts[i] = varied_count(sender, personal ? edges[i].slot : EVERYONE);
    }
    outgoing = lay_out(DEGREE, varied ? send_counts : NULL);
    incoming = lay_out(DEGREE, varied ? receive_counts : NULL);
    blank_buffers();
    for (int i = 0; personal && i < DEGREE; i++)
        fill(out + outgoing.places[i], outgoing.counts[i], key(rank, i));
    if (!personal)
        fill(out, BLOCK, key(rank, EVERYONE));
}

static void expect_arrivals(bool personal, const char *call) {
    for (int i = 0; i < DEGREE; i++) {
        const int *block = in + incoming.places[i];
        if (edges[i].sender == MPI_PROC_NULL)
            expect_blank(call, block, incoming.counts[i]);
        else
            expect_filled(call, block, incoming.counts[i],
                          key(edges[i].sender, personal ? edges[i].slot : EVERYONE));
    }
}

static void allgather(void) {
    prepare(false, false);
    expect_arrivals(false, COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, out, BLOCK, MPI_INT, in, BLOCK,
                                      MPI_INT, comm));
}

static void allgatherv(void) {
    prepare(true, false);
    expect_arrivals(false, COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, out, outgoing.counts[0],
                                      MPI_INT, in, incoming.counts, incoming.places, MPI_INT, comm));
}

static void alltoall(void) {
    prepare(false, true);
    expect_arrivals(true, COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, out, BLOCK, MPI_INT, in, BLOCK,
                                     MPI_INT, comm));
}

static void alltoallv(void) {
    prepare(true, true);
    expect_arrivals(true,
                    COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, out, outgoing.counts, outgoing.places,
                               MPI_INT, in, incoming.counts, incoming.places, MPI_INT, comm));
}

static void alltoallw(void) {
    prepare(true, true);
    expect_arrivals(true, COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, out, outgoing.counts,
                                     outgoing.addresses, outgoing.types, in, incoming.counts,
                                     incoming.addresses, incoming.types, comm));
}

static void run_all(struct edge first, struct edge second) {
    void (*steps[])(void) = {allgather, allgatherv, alltoall, alltoallv, alltoallw};
    edges[0] = first;
    edges[1] = second;
    in_every_form(steps, LENGTH(steps));
    MPI_Comm_free(&comm);
}

/* What a rank sends to its right, from its second block, arrives from the left, in the first. */
static void along_a_line(int periodic) {
    int below, above;
    MPI_Cart_create(WORLD, 1, &ranks, &periodic, 0, &comm);
    MPI_Cart_shift(comm, 0, 1, &below, &above);
    run_all((struct edge){below, 1}, (struct edge){above, 0});
}

SCENARIO(ring) { along_a_line(true); }
SCENARIO(open_line) { along_a_line(false); }

SCENARIO(graph) {
    int ends[MOST_PEERS], neighbours[MOST_PEERS][DEGREE];
    for (int i = 0; i < ranks; i++) {
        ends[i] = DEGREE * (i + 1);
        neighbours[i][0] = (i + 1) % ranks;
        neighbours[i][1] = (i + ranks - 1) % ranks;
    }
    MPI_Graph_create(WORLD, ranks, ends, &neighbours[0][0], 0, &comm);
    run_all((struct edge){right, 1}, (struct edge){left, 0});
}

/* Directed, with an edge from each rank to itself. */
SCENARIO(distributed_graph) {
    int weights[DEGREE] = {1, 1};
    MPI_Dist_graph_create_adjacent(WORLD, DEGREE, (int[]){left, rank}, weights, DEGREE, (int[]){rank, right},
                                   weights, MPI_INFO_NULL, 0, &comm);
    run_all((struct edge){left, 1}, (struct edge){rank, 0});
}
