/* The functions that a plan can call beside the libraries' own. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "interpreter.h"
#include "library.h"
#include "memory.h"

/* Cray's MPI moves device memory only if the program was linked with this. */
static void load_gtl(enum gpu_runtime runtime) {
    const char *const names[] = {runtime == GPU_CUDA ? "libmpi_gtl_cuda.so.0" : "libmpi_gtl_hsa.so.0",
                                 runtime == GPU_CUDA ? "libmpi_gtl_cuda.so" : "libmpi_gtl_hsa.so", NULL};
    if (!library_load("mpix_gtl_init", names))
        fail("the job had Cray's GTL library, and %s is not here; name it with --library", *names);
}

static void require_ranks(int rank, int size, int wanted_size) {
    if (size != wanted_size || (own_rank >= 0 && own_rank != rank))
        fail("the trace has %d ranks, but the library sees %d: is it this launcher's? Name another with "
             "--library",
             wanted_size, size);
    own_rank = rank;
}

/* A library that has no ranks of its own takes the launcher's. */
static int start_processes(int count) {
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID",
                                        "SLURM_PROCID"};
    for (size_t i = 0; own_rank < 0 && i < LENGTH(names); i++)
        own_rank = getenv(names[i]) ? atoi(getenv(names[i])) : -1;
    if (own_rank < 0 || own_rank >= count)
        fail("the launcher did not say which of %d ranks this process is", count);
    return own_rank;
}

static void nothing(void) {}
static void set_unless_set(const char *name, const char *value) { setenv(name, value, 0); }

static void leave_gpu(void) { usleep(6000); }

static void take_gpu(void) {
    usleep(3000);
    memory_use_own_stream();
}

static void share_address(int64_t key, word address) { notes_share(key, &address, sizeof address); }

static word learn_address(int rank, int64_t key) { return *(const word *)notes_learn(rank, key); }

static void hand_over(int64_t key) { notes_share(key, "", 1); }

static void take_over(int rank, int64_t key) {
    notes_learn(rank, key);
    unlink(plan_path("%d.%lld.shared", rank, (long long)key));
}

static const struct helper common_helpers[] = {
    {"load_mpi", library_load_mpi},
    {"load_gpu", memory_load_gpu},
    {"use_gpu", memory_use_gpu},
    {"create_stream", memory_create_stream},
    {"await_stream", memory_await_stream},
    {"await_gpu", memory_await_gpu},
    {"resolve_names", names_resolve},
    {"require_type", mpi_require_type},
    {"require_comm", mpi_require_comm},
    {"learn_bytes", notes_learn},
    {"learn_mapping", learn_address},
    {"start_sharing", nothing},
    {"start_notes", nothing},
    {"stop_processes", nothing},
    {"ignore", nothing},
    {"leave_as_it_is", nothing},
    HELPER(set_unless_set),
    HELPER(leave_gpu),
    HELPER(take_gpu),
    HELPER(load_gtl),
    HELPER(require_ranks),
    HELPER(start_processes),
    HELPER(share_address),
    HELPER(learn_address),
    HELPER(hand_over),
    HELPER(take_over),
    {0},
};

void *helper_named(const char *name) {
    static const struct helper *const lists[] = {common_helpers,  shmem_helpers, ucp_helpers,
                                                 atomics_helpers, file_helpers,  nccl_helpers};
    for (size_t i = 0; i < LENGTH(lists); i++)
        for (const struct helper *helper = lists[i]; helper->name; helper++)
            if (strcmp(helper->name, name) == 0)
                return helper->function;
    return NULL;
}
