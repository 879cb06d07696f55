/* NCCL's communicators. Its unique id is passed by value, which no step of a plan can do. */
#include <stdlib.h>
#include <string.h>

#include "interpreter.h"
#include "library.h"
#include "memory.h"

enum { MOST_COMMUNICATORS = 256 };

struct unique_id {
    char bytes[128];
};

static void *joined[MOST_COMMUNICATORS];
static int joined_count;

static void load_nccl(enum gpu_runtime runtime) {
    const char *const names[] = {runtime == GPU_CUDA ? "libnccl.so.2" : "librccl.so.1", NULL};
    if (!library_load("ncclCommInitRank", names))
        fail("cannot load %s; name it with --library", *names);
}

static void pose_as_host(void) {
    char name[32];
    snprintf(name, sizeof name, "rank-%d", own_rank);
    setenv("NCCL_HOSTID", name, 0);
}

static void require_nccl(int result) {
    if (result != 0)
        fail("NCCL cannot start: error %d; NCCL_DEBUG=WARN says why", result);
}

static void *join_communicator(int64_t key, int leader, int place, int size) {
    int (*get_id)(struct unique_id *) = library_function("ncclGetUniqueId");
    int (*join)(void **, int, struct unique_id, int) = library_function("ncclCommInitRank");
    struct unique_id id;
    if (place < 0)
        return NULL;
    if (own_rank == leader) {
        require_nccl(get_id ? get_id(&id) : -1);
        notes_share(key, &id, sizeof id);
    }
    memcpy(&id, notes_learn(leader, key), sizeof id);
    require_nccl(join(&joined[joined_count], size, id, place));
    return joined[joined_count++];
}

static void leave_communicators(void) {
    int (*destroy)(void *) = library_function("ncclCommDestroy");
    memory_await_gpu();
    for (int i = 0; destroy && i < joined_count; i++)
        destroy(joined[i]);
}

const struct helper nccl_helpers[] = {
    HELPER(load_nccl), HELPER(pose_as_host), HELPER(join_communicator), HELPER(leave_communicators), {0}};
