/* MPI's constants, and the guards. A trace's word on a datatype or a communicator decides how much
 * memory a call is given, so each is compared with the library's before it is used. */
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"

static bool is_standard(void) { return strcmp(abi.name, "standard") == 0; }

/* Picks a value by family, as handles.def does. */
static word by_family(word open_mpi, word mpich, word standard) {
    return is_standard() ? standard : abi.handle_size == 4 ? mpich : open_mpi;
}

bool mpi_constant(const char *name, word *value) {
    const struct {
        const char *name;
        word value;
    } constants[] = {
        {"MPI_ANY_SOURCE", abi.any_source},
        {"MPI_ANY_TAG", abi.any_tag},
        {"MPI_PROC_NULL", abi.proc_null},
        {"MPI_ROOT", abi.root},
        {"MPI_IN_PLACE", abi.in_place},
        {"MPI_STATUS_IGNORE", abi.status_ignore},
        {"MPI_STATUSES_IGNORE", abi.status_ignore},
        {"MPI_LOCK_EXCLUSIVE", abi.lock_exclusive},
        {"MPI_LOCK_SHARED", abi.lock_exclusive + 1},
        {"MPI_MODE_NOCHECK", abi.mode_nocheck},
        {"MPI_MODE_NOSTORE", abi.mode_nostore},
        {"MPI_MODE_NOPUT", abi.mode_noput},
        {"MPI_MODE_NOPRECEDE", abi.mode_noprecede},
        {"MPI_MODE_NOSUCCEED", abi.mode_nosucceed},
        {"MPI_MODE_CREATE", abi.file_modes[0]},
        {"MPI_MODE_RDONLY", abi.file_modes[1]},
        {"MPI_MODE_WRONLY", abi.file_modes[2]},
        {"MPI_MODE_RDWR", abi.file_modes[3]},
        {"MPI_MODE_DELETE_ON_CLOSE", abi.file_modes[4]},
        {"MPI_MODE_UNIQUE_OPEN", abi.file_modes[5]},
        {"MPI_MODE_EXCL", abi.file_modes[6]},
        {"MPI_MODE_APPEND", abi.file_modes[7]},
        {"MPI_MODE_SEQUENTIAL", abi.file_modes[8]},
        {"MPI_SEEK_SET", abi.seek_set},
        {"MPI_SEEK_CUR", abi.seek_cur},
        {"MPI_SEEK_END", abi.seek_end},
        {"MPI_ORDER_FORTRAN", abi.order_fortran},
        {"MPI_ORDER_C", by_family(0, 56, 12)},
        {"MPI_DISTRIBUTE_BLOCK", abi.distribute_block},
        {"MPI_DISTRIBUTE_CYCLIC", abi.distribute_cyclic},
        {"MPI_DISTRIBUTE_NONE", by_family(2, 123, 16)},
        {"MPI_DISTRIBUTE_DFLT_DARG", abi.distribute_default},
        {"MPI_THREAD_FUNNELED", by_family(1, 1, 1024)},
        {"MPI_THREAD_MULTIPLE", by_family(3, 3, 4096)},
    };
    for (size_t i = 0; i < LENGTH(constants); i++)
        if (strcmp(constants[i].name, name) == 0) {
            *value = constants[i].value;
            return true;
        }
    return (*value = abi_predefined(name));
}

void mpi_require_type(word type, int64_t size, int64_t extent) {
    int64_t own_size = -1, lower_bound, own_extent = 0;
    ABI_CALL(Type_size_x, type, (word)&own_size);
    ABI_CALL(Type_get_extent, type, (word)&lower_bound, (word)&own_extent);
    if (size < 0) /* it is not the trace's word */
        size = own_size;
    if (own_size != size || own_extent != extent)
        fail("a datatype has size %lld and extent %lld here, but %lld and %lld in the trace",
             (long long)own_size, (long long)own_extent, (long long)size, (long long)extent);
}

static bool has_members(word group, int count, const int *members) {
    word world = 0;
    int *ranks = calloc(2 * (size_t)count + 1, sizeof *ranks);
    if (!ranks)
        fail("out of memory");
    for (int i = 0; i < count; i++)
        ranks[i] = i;
    ABI_CALL(Comm_group, abi_predefined("MPI_COMM_WORLD"), (word)&world);
    bool same =
        ABI_CALL(Group_translate_ranks, group, count, (word)ranks, world, (word)(ranks + count)) == 0 &&
        memcmp(ranks + count, members, count * sizeof *ranks) == 0;
    ABI_CALL(Group_free, (word)&world);
    ABI_CALL(Group_free, (word)&group);
    free(ranks);
    return same;
}

void mpi_require_comm(word comm, int rank, int size, const int *members, int remote_size,
                      const int *remote_members) {
    int own_rank = -1, own_size = -1, inter = 0, own_remote_size = 0;
    word group = 0;
    if (abi_handle(comm) != abi_predefined("MPI_COMM_NULL")) {
        ABI_CALL(Comm_rank, comm, (word)&own_rank);
        ABI_CALL(Comm_size, comm, (word)&own_size);
        ABI_CALL(Comm_test_inter, comm, (word)&inter);
    }
    if (inter)
        ABI_CALL(Comm_remote_size, comm, (word)&own_remote_size);
    if (own_rank != rank || own_size != size || own_remote_size != remote_size ||
        ABI_CALL(Comm_group, comm, (word)&group) != 0 || !has_members(group, size, members) ||
        (inter && (ABI_CALL(Comm_remote_group, comm, (word)&group) != 0 ||
                   !has_members(group, remote_size, remote_members))))
        fail("a communicator has other members here than in the trace");
}
