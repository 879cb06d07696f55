/* Loading and starting OpenSHMEM, NVSHMEM and rocSHMEM. */
#include <dlfcn.h>
#include <string.h>

#include "interpreter.h"
#include "library.h"
#include "wrap/wrap.h"

static enum { OPEN_SHMEM, NVSHMEM, ROCSHMEM } library;

const char *shmem_symbol(const char *name) {
    static const char *const symbols[][2] = {
        {"rocshmem_my_pe", ROCSHMEM_MY_PE},
        {"rocshmem_n_pes", ROCSHMEM_N_PES},
#define FUNCTION(name, symbol) {#name, #symbol},
#define OVERLOAD(name, symbol)
#include "rocshmem.def"
    };
    for (size_t i = 0; i < LENGTH(symbols); i++)
        if (strcmp(symbols[i][0], name) == 0)
            return symbols[i][1];
    return name;
}

static void load_shmem(int wanted) {
    static const char *const files[][3] = {
        {"liboshmem.so.40", "libsma.so"}, {"libnvshmem_host.so.3"}, {"librocshmem.so"}};
    static const char *const symbols[] = {"shmem_my_pe", "nvshmem_my_pe", ROCSHMEM_MY_PE};
    library = wanted;
    if (!library_load(symbols[wanted], files[wanted]))
        fail("cannot load %s; name a shared library with --library, or choose another SHMEM with --memory",
             *files[wanted]);
}

static word variable(const char *name, const char *older_name) {
    const word *found = dlsym(RTLD_DEFAULT, name) ?: dlsym(RTLD_DEFAULT, older_name);
    if (!found)
        fail("this SHMEM has no %s", name);
    return *found;
}

static word world_team(void) {
    return library == NVSHMEM    ? 0
           : library == ROCSHMEM ? variable(ROCSHMEM_WORLD, ROCSHMEM_OLD_WORLD)
                                 : variable("oshmem_team_world", "SHMEM_TEAM_WORLD");
}

static word find_default_context(void) { return variable("oshmem_ctx_default", "SHMEM_CTX_DEFAULT"); }

/* The planner knows this size. */
static char *global_memory(size_t offset) {
    static _Alignas(64) char globals[192 << 10];
    return globals + offset;
}

static void require_memory(const void *allocated) {
    if (!allocated)
        fail("the symmetric heap is too small for the trace; give it the job's size");
}

/* These are the first versions of NVSHMEM's structures, which later releases still take. */
static void start_nvshmem(int count) {
    enum { VERSION = 1 << 16, WITH_UNIQUE_ID = 8 };
    static void *get_id, *set_arguments, *start;
    struct {
        int version;
        char bytes[124];
    } id = {.version = VERSION + sizeof id};
    struct {
        int64_t version;
        word comm;
        int64_t arguments_version, id_version;
        char rest[112];
    } attributes = {.version = VERSION + sizeof attributes,
                    .arguments_version = VERSION + 128,
                    .id_version = VERSION + 24};
    if (own_rank == 0) {
        library_call(&get_id, "nvshmemx_get_uniqueid", (word[ABI_MAX_PARAMS]){(word)&id});
        notes_share(NOTE_START, &id, sizeof id);
    }
    memcpy(&id, notes_learn(0, NOTE_START), sizeof id);
    library_call(&set_arguments, "nvshmemx_set_attr_uniqueid_args",
                 (word[ABI_MAX_PARAMS]){own_rank, count, (word)&id, (word)&attributes});
    if ((int)library_call(&start, "nvshmemx_hostlib_init_attr",
                          (word[ABI_MAX_PARAMS]){WITH_UNIQUE_ID, (word)&attributes}) != 0)
        fail("NVSHMEM did not start");
}

static void finalize_mpi(void) {
    static void *finalized, *finalize;
    int done = 0;
    library_call(&finalized, "MPI_Finalized", (word[ABI_MAX_PARAMS]){(word)&done});
    if (!done)
        library_call(&finalize, "MPI_Finalize", (word[ABI_MAX_PARAMS]){0});
}

void shmem_serve_peers(void) {
    int (*progress)(void) = dlsym(RTLD_DEFAULT, "opal_progress");
    if (progress)
        progress();
}

const struct helper shmem_helpers[] = {
    HELPER(finalize_mpi),  HELPER(load_shmem),     HELPER(world_team),    HELPER(find_default_context),
    HELPER(global_memory), HELPER(require_memory), HELPER(start_nvshmem), {0},
};
