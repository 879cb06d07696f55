/* A stand-in for the team calls, which Open MPI 5 exports but does not implement. A test program links to it
 * ahead of Open MPI. It has what the programs use, built from Open MPI's gets and atomics. */
#include <pshmem.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PES = 16, MOST_CONTEXTS = 16 };

struct team {
    int start, stride, size;
};

static struct team world = {0, 1, 0};

static struct team members(shmem_team_t team) { return *(struct team *)team; }

static int world_pe(struct team team, int index) { return team.start + index * team.stride; }

static int index_in(struct team team, int pe) {
    for (int index = 0; index < team.size; index++)
        if (world_pe(team, index) == pe)
            return index;
    return -1;
}

static int own_index(struct team team) { return index_in(team, pshmem_my_pe()); }

/* Counts for each pair of PEs need no agreement on which team is which. */
static long *arrivals;

void shmem_init(void) {
    pshmem_init();
    arrivals = pshmem_calloc(MOST_PES, sizeof *arrivals);
    pshmem_barrier_all();
    world.size = pshmem_n_pes();
    SHMEM_TEAM_WORLD = SHMEM_TEAM_SHARED = (shmem_team_t)&world;
}

static void meet(struct team team) {
    static long expected[MOST_PES];
    for (int index = 0; index < team.size; index++)
        pshmem_long_atomic_fetch_inc(&arrivals[pshmem_my_pe()], world_pe(team, index));
    for (int index = 0; index < team.size; index++) {
        int pe = world_pe(team, index);
        pshmem_long_wait_until(&arrivals[pe], SHMEM_CMP_GE, ++expected[pe]);
    }
}

int shmem_team_my_pe(shmem_team_t team) { return team ? own_index(members(team)) : -1; }
int shmem_team_n_pes(shmem_team_t team) { return team ? members(team).size : -1; }
void shmem_team_sync(shmem_team_t team) { meet(members(team)); }
void shmem_team_destroy(shmem_team_t team) { free(team); }

int shmem_team_translate_pe(shmem_team_t from, int pe, shmem_team_t to) {
    return from && to ? index_in(members(to), world_pe(members(from), pe)) : -1;
}

static shmem_team_t subset(struct team parent, int start, int stride, int size) {
    struct team team = {world_pe(parent, start), parent.stride * stride, size};
    return own_index(team) < 0 ? SHMEM_TEAM_INVALID : memcpy(malloc(sizeof team), &team, sizeof team);
}

int shmem_team_split_strided(shmem_team_t parent, int start, int stride, int size,
                             const shmem_team_config_t *config, long mask, shmem_team_t *created) {
    (void)config, (void)mask;
    *created = subset(members(parent), start, stride, size);
    meet(members(parent));
    return 0;
}

int shmem_team_split_2d(shmem_team_t parent, int width, const shmem_team_config_t *row_config, long row_mask,
                        shmem_team_t *row, const shmem_team_config_t *column_config, long column_mask,
                        shmem_team_t *column) {
    (void)row_config, (void)row_mask, (void)column_config, (void)column_mask;
    struct team all = members(parent);
    int x = own_index(all) % width, row_start = own_index(all) - x, rest = all.size - row_start;
    *row = subset(all, row_start, 1, rest < width ? rest : width);
    *column = subset(all, x, width, (all.size - x + width - 1) / width);
    meet(all);
    return 0;
}

/* A context of a team numbers the PEs as the team does. */
static struct {
    shmem_ctx_t context;
    struct team team;
} contexts[MOST_CONTEXTS];

int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *context) {
    int slot = 0;
    while (slot < MOST_CONTEXTS && contexts[slot].context)
        slot++;
    if (!team || slot == MOST_CONTEXTS || pshmem_ctx_create(options, context) != 0)
        return -1;
    contexts[slot].context = *context;
    contexts[slot].team = members(team);
    return 0;
}

void shmem_ctx_quiet(shmem_ctx_t context) {
    if (context != SHMEM_CTX_INVALID)
        pshmem_ctx_quiet(context);
}

void shmem_ctx_destroy(shmem_ctx_t context) {
    if (context == SHMEM_CTX_INVALID)
        return;
    for (int slot = 0; slot < MOST_CONTEXTS; slot++)
        if (contexts[slot].context == context)
            contexts[slot].context = NULL;
    pshmem_ctx_destroy(context);
}

static int pe_of(shmem_ctx_t context, int pe) {
    for (int slot = 0; slot < MOST_CONTEXTS; slot++)
        if (contexts[slot].context == context)
            return world_pe(contexts[slot].team, pe);
    return pe;
}

void shmem_ctx_int_put(shmem_ctx_t context, int *to, const int *from, size_t count, int pe) {
    pshmem_ctx_int_put(context, to, from, count, pe_of(context, pe));
}

void shmem_ctx_int_atomic_add(shmem_ctx_t context, int *word, int operand, int pe) {
    pshmem_ctx_int_atomic_add(context, word, operand, pe_of(context, pe));
}

int shmem_broadcastmem(shmem_team_t handle, void *to, const void *from, size_t bytes, int root) {
    struct team team = members(handle);
    meet(team);
    pshmem_getmem(to, from, bytes, world_pe(team, root));
    meet(team);
    return 0;
}

int shmem_int_alltoalls(shmem_team_t handle, int *to, const int *from, ptrdiff_t to_stride,
                        ptrdiff_t from_stride, size_t count) {
    struct team team = members(handle);
    meet(team);
    for (int index = 0; index < team.size; index++)
        pshmem_int_iget(to + index * count * to_stride, from + own_index(team) * count * from_stride,
                        to_stride, from_stride, count, world_pe(team, index));
    meet(team);
    return 0;
}

int shmem_int_fcollect(shmem_team_t handle, int *to, const int *from, size_t count) {
    struct team team = members(handle);
    meet(team);
    for (int index = 0; index < team.size; index++)
        pshmem_int_get(to + index * count, from, count, world_pe(team, index));
    meet(team);
    return 0;
}

int shmem_int_sum_reduce(shmem_team_t handle, int *to, const int *from, size_t count) {
    struct team team = members(handle);
    int *sums = calloc(count, sizeof *sums);
    meet(team);
    for (int index = 0; index < team.size; index++)
        for (size_t i = 0; i < count; i++)
            sums[i] += pshmem_int_g(from + i, world_pe(team, index));
    meet(team);
    memcpy(to, sums, count * sizeof *sums);
    free(sums);
    return 0;
}
