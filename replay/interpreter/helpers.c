/* The functions that a plan can call beside the libraries' own. */
#include <fcntl.h>
#include <limits.h>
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
        fprintf(stderr, "verbatim-replay: the job had Cray's GTL library, and %s is not here\n", *names);
}

static void require_ranks(int rank, int size, int wanted_size) {
    if (size != wanted_size)
        fail("the trace has %d ranks, but the library sees %d: is it this launcher's? Name another with "
             "--library",
             wanted_size, size);
    own_rank = rank;
}

/* Ranks tell each other addresses through the plan's folder, so that the library carries nothing
 * that it did not carry in the job. */
static void share_bytes(int key, const void *bytes, size_t length) {
    char partial[PATH_MAX + 64];
    strcpy(partial, plan_path("%d.sharing", own_rank));
    FILE *file = fopen(partial, "w");
    if (!file || fwrite(bytes, length, 1, file) != 1 || fclose(file) != 0 ||
        rename(partial, plan_path("%d.%d.shared", own_rank, key)) != 0)
        fail("cannot write %s", partial);
}

static void *learn_bytes(int rank, int key) {
    enum { LONGEST = 1 << 16 };
    int file;
    while ((file = open(plan_path("%d.%d.shared", rank, key), O_RDONLY)) < 0)
        usleep(500);
    static char bytes[LONGEST];
    if (read(file, bytes, sizeof bytes) <= 0)
        fail("cannot read what rank %d shared", rank);
    close(file);
    return bytes;
}

static void start_sharing(void) {}

static void share_address(int key, word address) { share_bytes(key, &address, sizeof address); }

static word learn_address(int rank, int key) { return *(const word *)learn_bytes(rank, key); }

void *helper_named(const char *name) {
    static const struct {
        const char *name;
        void *function;
    } helpers[] = {
        {"load_mpi", library_load_mpi},     {"load_gtl", load_gtl},
        {"use_gpu", memory_use_gpu},        {"resolve_names", names_resolve},
        {"require_ranks", require_ranks},   {"start_sharing", start_sharing},
        {"require_type", mpi_require_type}, {"require_comm", mpi_require_comm},
        {"share_address", share_address},   {"learn_address", learn_address},
    };
    for (size_t i = 0; i < LENGTH(helpers); i++)
        if (strcmp(helpers[i].name, name) == 0)
            return helpers[i].function;
    return NULL;
}
