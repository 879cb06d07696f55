/* verbatim-sweep SUITE host|cuda|hip [LIBRARY...]
 *
 * Rank 0 prints "sweep: done" at its end. The suite "probe" also prints "sweep: has NAME" for each further
 * thing that the stack can be tested on. */
#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sweep.h"

int rank, ranks, partner;
bool is_origin, is_target;
word world;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "sweep: failed: %s\n", text);
    exit(2);
}

static void say(const char *text) {
    if (rank == 0)
        printf("sweep: %s\n", text);
    fflush(stdout);
}

void *require_function(const char *name) {
    void *function = library_function(name);
    if (!function)
        fail("the libraries have no %s", name);
    return function;
}

void join_job(int own_rank, int size) {
    rank = own_rank, ranks = size;
    is_origin = rank < ranks / 2, is_target = !is_origin && rank < ranks / 2 * 2;
    partner = is_origin ? rank + ranks / 2 : rank - ranks / 2;
    if (ranks < 2)
        fail("it was started as a job of one rank, so this MPI is not the launcher's; name the right one "
             "with --library");
}

/* A library that is merely somewhere on the machine is no part of this stack. */
static bool load_beside_mpi(const char *symbol, const char *name) {
    Dl_info mpi;
    if (!library_function(symbol) && dladdr(require_function("PMPI_Comm_rank"), &mpi)) {
        char path[PATH_MAX];
        const char *slash = strrchr(mpi.dli_fname, '/');
        snprintf(path, sizeof path, "%.*s%s", slash ? (int)(slash + 1 - mpi.dli_fname) : 0, mpi.dli_fname,
                 name);
        dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    }
    return library_function(symbol);
}

static bool load_ucp(void) { return load_beside_mpi("ucp_init_version", "libucp.so.0"); }

static bool load_shmem(void) {
    bool is_open_mpi = library_function("ompi_mpi_comm_world");
    return is_open_mpi ? load_beside_mpi("shmem_init", "liboshmem.so.40") : !!library_function("shmem_init");
}

/* An MPI may be built for GPUs that this machine does not have. */
static bool has_gpu(const char *query, const char *runtime, const char *init, const char *count) {
    int (*supported)(void) = library_function(query), devices = 0;
    void *library = supported && supported() ? dlopen(runtime, RTLD_LAZY) : NULL;
    int (*start)(unsigned) = library ? dlsym(library, init) : NULL;
    int (*count_devices)(int *) = library ? dlsym(library, count) : NULL;
    return start && count_devices && start(0) == 0 && count_devices(&devices) == 0 && devices > 0;
}

static void probe(struct memory memory) {
    if (memory.from_library)
        return;
    int sent = rank + 1, received = 0, sum = 0;
    MPI(Sendrecv, &sent, 1, HANDLE(INT), (rank + 1) % ranks, 0, &received, 1, HANDLE(INT),
        (rank + ranks - 1) % ranks, 0, world, abi.status_ignore);
    MPI(Allreduce, &received, &sum, 1, HANDLE(INT), HANDLE(SUM), world);
    if (load_ucp())
        say("has ucp");
    if (load_shmem())
        say("has shmem");
    if (has_gpu("MPIX_Query_cuda_support", "libcuda.so.1", "cuInit", "cuDeviceGetCount"))
        say("has cuda");
    if (has_gpu("MPIX_Query_hip_support", "libamdhip64.so", "hipInit", "hipGetDeviceCount") ||
        has_gpu("MPIX_Query_rocm_support", "libamdhip64.so", "hipInit", "hipGetDeviceCount"))
        say("has hip");
}

static void sweep_ucp_of_stack(struct memory memory) {
    if (!load_ucp())
        fail("this stack has no libucp; name one with --library");
    sweep_ucp(memory);
}

static const struct suite {
    const char *name;
    void (*run)(struct memory);
} suites[] = {{"probe", probe},
              {"messages", sweep_messages},
              {"collectives", sweep_collectives},
              {"reductions", sweep_reductions},
              {"windows", sweep_windows},
              {"atomics", sweep_atomics},
              {"operators", sweep_operators},
              {"answers", sweep_answers},
              {"files", sweep_files},
              {"ucp", sweep_ucp_of_stack}};

/* Some MPIs look for a GPU's context as they start, before they can tell the rank. */
static int local_rank(void) {
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PALS_LOCAL_RANKID",
                                        "SLURM_LOCALID"};
    EACH (name, names)
        if (getenv(*name))
            return atoi(getenv(*name));
    return 0;
}

static void run_under_mpi(const struct suite *suite, const char *runtime) {
    static const struct memory host[] = {{KIND_HOST, false}, {KIND_HOST, true}};
    static const struct memory gpu[] = {{KIND_DEVICE, false}, {KIND_MANAGED, false}, {KIND_PINNED, false}};
    bool on_host = strcmp(runtime, "host") == 0;
    if (!on_host) {
        memory_load_gpu(strcmp(runtime, "cuda") == 0 ? GPU_CUDA : GPU_HIP);
        int ordinal = local_rank();
        memory_use_gpu(ordinal, ordinal, ordinal);
    }
    int own_rank, size;
    MPI(Init, NULL, NULL);
    world = HANDLE(COMM_WORLD);
    MPI(Comm_rank, world, &own_rank);
    MPI(Comm_size, world, &size);
    join_job(own_rank, size);
    for (size_t i = 0; i < (on_host ? LENGTH(host) : LENGTH(gpu)); i++)
        suite->run(on_host ? host[i] : gpu[i]);
    MPI(Finalize);
}

int main(int count, char **arguments) {
    if (count < 3)
        fail("this program is for \"verbatim selftest\" to start");
    for (int i = 3; i < count; i++)
        library_open(arguments[i]);
    const struct suite *chosen = NULL;
    EACH (suite, suites)
        if (strcmp(suite->name, arguments[1]) == 0)
            chosen = suite;
    if (chosen || !library_function("shmem_init"))
        library_load_mpi(getenv("PMIX_RANK"));
    if (chosen)
        run_under_mpi(chosen, arguments[2]);
    else if (load_shmem())
        sweep_shmem();
    else
        fail("this stack has no OpenSHMEM library; name one with --library");
    say("done");
    return 0;
}
