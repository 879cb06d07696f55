/* Starting and ending the library. */
#include <dlfcn.h>
#include <string.h>

#include "../cached_malloc.h"
#include "../job.h"
#include "../manifest.h"
#include "../window_snapshot.h"
#include "vendors.h"

struct dialect shmem;

/* An executable that uses a library's variable has its own copy, which the library then uses too. */
static const word *find_variable(const char *name) { return dlsym(RTLD_DEFAULT, name) ?: abi_find(name); }

/* The standard leaves the constants' values open, and only Open MPI's are known here. */
static struct dialect open_shmem(void) {
    const word *world = find_variable("oshmem_team_world") ?: find_variable("SHMEM_TEAM_WORLD");
    const word *context = find_variable("oshmem_ctx_default") ?: find_variable("SHMEM_CTX_DEFAULT");
    bool is_open_mpi = abi_find("oshmem_ctx_default");
    static char name[256] = "Open MPI's OpenSHMEM";
    void (*get_name)(char *) = abi_find("shmem_info_get_name");
    if (get_name && !is_open_mpi) /* Open MPI gives a web address as its name */
        get_name(name);
    return (struct dialect){.name = name,
                            .knows_constants = is_open_mpi,
                            .comparisons = {COMPARISON_EQ, COMPARISON_NE, COMPARISON_GT, COMPARISON_LE,
                                            COMPARISON_LT, COMPARISON_GE},
                            .signal_set = 1,
                            .signal_add = 2,
                            .exposes_statics = true,
                            .null_context_is_invalid = context && *context,
                            .my_pe = abi_find("shmem_my_pe"),
                            .n_pes = abi_find("shmem_n_pes"),
                            .team_n_pes = world ? abi_find("shmem_team_n_pes") : NULL,
                            .team_translate_pe = abi_find("shmem_team_translate_pe"),
                            .team_world = world ? *world : 0,
                            .team_size = sizeof(word)};
}

void shmem_start(struct dialect dialect) {
    shmem = dialect;
    job_join(LAYER_SHMEM);
    journal_note("library", "SHMEM=%s", shmem.name);
    job_announce(shmem.my_pe(), shmem.n_pes());
    shmem_join_world(shmem.n_pes());
}

static bool is_of(const struct call *call, const char *library) {
    return strstr(call->operation->name, library);
}

static void init_enter(struct call *call) {
    if (!shmem_world.id && !is_of(call, "rocshmem") && !is_of(call, "nvshmem"))
        call->initial_bytes = shmem_copy_statics();
}

static void start(struct call *call) {
    if (call->result != 0 || shmem_world.id)
        return;
    struct dialect dialect = is_of(call, "rocshmem")  ? rocshmem_dialect(rocshmem_find)
                             : is_of(call, "nvshmem") ? nvshmem_dialect()
                                                      : open_shmem();
    if (!dialect.my_pe || !dialect.n_pes) /* some other library has a function of this name */
        return;
    shmem_start(dialect);
    if (dialect.exposes_statics)
        shmem_expose_statics(call->initial_bytes);
    call->window = EVERY_WINDOW;
}

static void init_exit(struct call *call) {
    start(call);
    cached_free(call->initial_bytes);
}

const struct handler shmem_init_handler = {.enter = init_enter, .exit = init_exit};

static void finalize_describe(struct call *call) {
    manifest_describe_software();
    call->event.field[FIELD_OBJECT] = shmem_world.id;
    call->window = EVERY_WINDOW;
}

static void finalize_exit(struct call *call) {
    shmem_quiet_exit(call);
    shmem_unexpose_all();
    shmem_world.id = 0;
    int ended_mpi = false; /* Open MPI's shmem_finalize finalizes MPI too */
    if (job_runs(LAYER_MPI) && ABI_CALL(Finalized, (word)&ended_mpi) == 0 && ended_mpi)
        job_leave(LAYER_MPI);
}

const struct handler shmem_finalize_handler = {
    .describe = finalize_describe, .enter = shmem_quiet_enter, .exit = finalize_exit};
