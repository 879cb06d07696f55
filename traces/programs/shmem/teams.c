/* Teams. Open MPI 5 has only their names, so this program links to the stand-in in standin/. */
#include "pes.h"

enum { COUNT = 6, DESTINATION = 1024 };

static shmem_team_t team;
static int mine, size, *source, *destination;

static int member(int index) { return shmem_team_translate_pe(team, index % size, SHMEM_TEAM_WORLD); }

/* All PEs; the odd ones; a part of that part; and a row and a column of a grid. */
static void on_each_team(void (*run)(void)) {
    enum { WORLD, ODD, LAST_ODD, ROW, COLUMN, TEAMS };
    shmem_team_t teams[TEAMS] = {SHMEM_TEAM_WORLD};
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 2, ranks / 2, NULL, 0, &teams[ODD]);
    if (teams[ODD] != SHMEM_TEAM_INVALID)
        shmem_team_split_strided(teams[ODD], ranks / 2 - 1, 1, 1, NULL, 0, &teams[LAST_ODD]);
    shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &teams[ROW], NULL, 0, &teams[COLUMN]);
    source = exposed + HERE, destination = exposed + DESTINATION;
    for (int i = 0; i < TEAMS; i++) {
        next_round();
        fill(source, DESTINATION - HERE, rank);
        shmem_barrier_all();
        team = teams[i], mine = shmem_team_my_pe(team), size = shmem_team_n_pes(team);
        if (team != SHMEM_TEAM_INVALID)
            run();
        if (i != WORLD)
            shmem_team_destroy(team);
    }
}

#define TEAM_SCENARIO(name)                                                                                  \
    static void name##_on_team(void);                                                                        \
    SYMMETRIC_SCENARIO(name) { on_each_team(name##_on_team); }                                               \
    static void name##_on_team(void)

/* Unlike that of an active set, a team's root gets the data too. */
TEAM_SCENARIO(broadcast) {
    shmem_broadcastmem(team, destination, source, BYTES(COUNT), size - 1);
    expect_filled("shmem_broadcastmem", destination, COUNT, member(size - 1));
}

TEAM_SCENARIO(fcollect) {
    shmem_int_fcollect(team, destination, source, COUNT);
    for (int i = 0; i < size; i++)
        expect_filled("shmem_int_fcollect", destination + i * COUNT, COUNT, member(i));
}

TEAM_SCENARIO(alltoalls) {
    shmem_int_alltoalls(team, destination, source, 2, 3, COUNT);
    for (int i = 0; i < size; i++)
        expect("shmem_int_alltoalls", destination[i * COUNT * 2] == pattern(member(i), mine * COUNT * 3));
}

TEAM_SCENARIO(sum) {
    int want = 0;
    shmem_int_sum_reduce(team, source, source, COUNT);
    for (int i = 0; i < size; i++)
        want += pattern(member(i), COUNT - 1);
    expect("shmem_int_sum_reduce", source[COUNT - 1] == want);
}

TEAM_SCENARIO(put_on_a_context) {
    shmem_ctx_t context;
    expect("shmem_team_create_ctx", shmem_team_create_ctx(team, 0, &context) == 0);
    shmem_ctx_int_put(context, destination, source, COUNT, (mine + 1) % size);
    shmem_ctx_quiet(context);
    shmem_team_sync(team);
    shmem_int_get(in, destination, COUNT, rank);
    expect_filled("shmem_ctx_int_put", in, COUNT, member(mine + size - 1));
    shmem_ctx_destroy(context);
}

/* A PE outside a team has this context. Only the barrier completes the get. */
SYMMETRIC_SCENARIO(invalid_context) {
    fill(exposed + HERE, COUNT, rank);
    shmem_barrier_all();
    shmem_int_get_nbi(in, exposed + HERE, COUNT, right);
    shmem_ctx_quiet(SHMEM_CTX_INVALID);
    shmem_ctx_destroy(SHMEM_CTX_INVALID);
    shmem_barrier_all();
    expect_filled("shmem_int_get_nbi", in, COUNT, right);
}

/* Only the collectives of one team need be called in the same order, as when each team has its own thread.
 * The stand-in lets one thread show that: these broadcasts have the same root and source, so any order gives
 * the right result. */
SYMMETRIC_SCENARIO(teams_of_the_same_pes) {
    enum { TEAMS = 3 };
    shmem_team_t teams[TEAMS] = {SHMEM_TEAM_WORLD}, column;
    shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, ranks, NULL, 0, &teams[1]);
    shmem_team_split_2d(SHMEM_TEAM_WORLD, ranks, NULL, 0, &teams[2], NULL, 0, &column);
    fill(exposed + HERE, TEAMS * COUNT, rank);
    shmem_barrier_all();
    for (int turn = 0; turn < TEAMS; turn++) {
        int i = (turn + rank) % TEAMS, *into = exposed + DESTINATION * (1 + i);
        shmem_broadcastmem(teams[i], into, exposed + HERE, BYTES(COUNT * (1 + i)), 0);
        expect_filled("shmem_broadcastmem", into, COUNT * (1 + i), 0);
    }
    shmem_barrier_all();
    shmem_team_destroy(teams[1]), shmem_team_destroy(teams[2]), shmem_team_destroy(column);
}
