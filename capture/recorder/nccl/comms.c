/* Communicators. NCCL has no world, and a member is never told who the others are. So each member derives
 * an identity that is the same on all of them: a hash of the unique id, or of the parent's identity and
 * the split's color. It notes that in its manifest with its rank, and the checker joins the members by it. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../digest.h"
#include "../device/graph_log.h"
#include "../device/readback.h"
#include "../job.h"
#include "../manifest.h"
#include "../safe_copy.h"
#include "nccl.h"

enum { NO_COLOR = -1, SHRINK_ABORTS = 1, MOST_RANKS = 1 << 24 };

typedef int question(word comm, int *answer);

static struct {
    enum vendor_id vendor;
    question *size, *rank, *device;
} library;

uint64_t nccl_aborts;

static struct map comms, uses_of_ids;

/* A new communicator whose handle the library has yet to store at `handle_at`. */
static struct child {
    struct child *next;
    uintptr_t handle_at;
    struct nccl_comm *comm;
} * children;

int64_t nccl_count(struct map *counters, uint64_t key, int step) {
    int64_t count = (int64_t)map_remove(counters, key) + step;
    if (count)
        map_put(counters, key, (void *)count);
    return count;
}

static uint64_t combine(uint64_t a, uint64_t b) { return digest_mix(digest_mix(a) + b); }

static void note_version(const char *name) {
    int (*get_version)(int *) = vendor_find("ncclGetVersion"), code = 0;
    if (!get_version || get_version(&code) != 0)
        return;
    int major = code < 10000 ? 1000 : 10000;
    journal_note("library", "%s=%d.%d.%d", name, code / major, code % major / 100, code % 100);
}

static void find_library(void) {
    library.size = vendor_find("ncclCommCount");
    library.rank = vendor_find("ncclCommUserRank");
    library.device = vendor_find("ncclCommCuDevice");
    Dl_info module;
    bool is_rccl = library.size && dladdr(library.size, &module) && strstr(module.dli_fname, "librccl");
    library.vendor = is_rccl ? VENDOR_HIP : VENDOR_CUDA;
    note_version(is_rccl ? "RCCL" : "NCCL");
}

/* Takes the process's rank from the variables that PyTorch's launchers set. If ranks are still missing or
 * repeated, they are assigned when the trace is opened. */
static void note_launchers_rank(void) {
    const char *rank = getenv("RANK"), *size = getenv("WORLD_SIZE");
    if (job_runs(LAYER_MPI) || job_runs(LAYER_SHMEM) || !rank || !size)
        return;
    if (0 <= atoi(rank) && atoi(rank) < atoi(size) && atoi(size) <= MOST_RANKS) {
        journal_note("rank", "%d", atoi(rank));
        journal_note("size", "%d", recorder.job_size = atoi(size));
    }
}

static void join_job(void) {
    if (!library.size) {
        find_library();
        note_launchers_rank();
    }
    recorder.has_communicated = true;
    if (!job_runs(LAYER_NCCL))
        job_join(LAYER_NCCL);
}

/* Setting up can wait for the device, so it is best done before any member can have launched a kernel that
 * waits for this one. */
static void prepare_current_gpu(void) {
    vendor_search();
    struct vendor *vendor = vendor_running(library.vendor);
    if (!vendor)
        return;
    struct vendor_scope scope;
    struct gpu_place place;
    vendor_enter(vendor, &scope);
    bool is_known = vendor->current_place(&place);
    vendor_leave(&scope);
    if (is_known)
        readback_prepare_readings(library.vendor, place);
}

static struct nccl_comm *new_comm(uint64_t identity) {
    struct nccl_comm *comm = recorder_allocate(1, sizeof *comm);
    *comm = (struct nccl_comm){.id = event_new_handle(),
                               .identity = identity,
                               .vendor = library.vendor,
                               .finishing = PTHREAD_MUTEX_INITIALIZER};
    return comm;
}

static void note_membership(struct nccl_comm *comm, int rank, int size) {
    if (comm->size || rank < 0 || rank >= size || size > MOST_RANKS)
        return;
    comm->rank = rank;
    comm->size = size;
    journal_note("membership", "%ld %d %d", (int64_t)comm->identity, rank, size);
}

static void find_gpu(struct nccl_comm *comm, int ordinal) {
    vendor_search();
    struct vendor *vendor = vendor_running(comm->vendor);
    if (!vendor)
        return;
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    bool is_placed = vendor->place_of(ordinal, &comm->place);
    vendor_leave(&scope);
    manifest_describe_gpu(comm->vendor, ordinal);
    comm->gpu = is_placed ? readback_prepare_readings(comm->vendor, comm->place) : NULL;
}

struct nccl_comm *nccl_known_comm(word handle) {
    return handle ? map_get(&comms, handle) : NULL;
}

struct nccl_comm *nccl_ready_comm(word handle) {
    static bool has_described_software;
    if (!nccl_known_comm(handle))
        nccl_find_children(false);
    struct nccl_comm *comm = nccl_known_comm(handle);
    if (!comm || comm->is_ready)
        return comm;
    int size, rank, ordinal;
    bool can_ask = library.size && library.rank && library.device;
    if (!can_ask || library.size(handle, &size) != 0 || library.rank(handle, &rank) != 0 ||
        library.device(handle, &ordinal) != 0)
        return NULL;
    if (size < 1) /* it is still being created, inside a group */
        return NULL;
    note_membership(comm, rank, size);
    find_gpu(comm, ordinal);
    if (!has_described_software)
        manifest_describe_software();
    has_described_software = true;
    comm->is_ready = comm->size > 0;
    return comm->is_ready ? comm : NULL;
}

void nccl_name_comm(struct event *event, const struct nccl_comm *comm) {
    if (!comm || !comm->size)
        return;
    event->field[FIELD_OBJECT] = comm->id;
    memcpy(event_add_list(event, ROLE_IDENTITY, 3), (int64_t[]){comm->identity, comm->rank, comm->size},
           3 * sizeof(int64_t));
}

static word handle_at(uintptr_t address) {
    word handle;
    return safe_copy(&handle, address, sizeof handle) == sizeof handle ? handle : 0;
}

void nccl_find_children(bool are_ready) {
    for (struct child **link = &children, *child; (child = *link);) {
        word handle = handle_at(child->handle_at);
        if (!handle) {
            link = &child->next;
            continue;
        }
        bool is_new = !nccl_known_comm(handle);
        if (is_new)
            map_put(&comms, handle, child->comm);
        *link = child->next;
        free(child);
        if (is_new && are_ready)
            nccl_ready_comm(handle);
    }
}

/* With NCCL_COMM_ID set, every unique id is the same. So the identity also counts how often this rank has
 * used the id. */
static struct nccl_comm *comm_from_id(const struct call *call) {
    unsigned char id[NCCL_ID_BYTES] __attribute__((aligned(8)));
    int rank = call_argument(call, ROLE_RANK);
    if (safe_copy(id, call_argument(call, ROLE_ADDRESS), sizeof id) != sizeof id)
        return NULL;
    uint64_t digest = digest_bytes(id, sizeof id, 0);
    struct nccl_comm *comm = new_comm(combine(digest, nccl_count(&uses_of_ids, combine(digest, rank), 1)));
    note_membership(comm, rank, call_argument(call, ROLE_SET_SIZE));
    return comm;
}

static struct nccl_comm *comm_from_split(const struct call *call, struct nccl_comm *parent) {
    int color = call_argument(call, ROLE_COLOR);
    uint64_t split = combine(parent->identity, nccl_count(&parent->counters, parent->identity, 1));
    return color == NO_COLOR ? NULL : new_comm(combine(split, color));
}

/* The ranks that a shrink excludes do not make the call. So it is counted only among the shrinks that
 * exclude the same ranks. */
static struct nccl_comm *comm_from_shrink(const struct call *call, struct nccl_comm *parent) {
    uint64_t key = parent->identity + 1;
    for (int i = 0, rank; i < (int)call_argument(call, ROLE_LENGTH); i++) {
        if (safe_copy(&rank, call_argument(call, ROLE_ADDRESS) + i * sizeof rank, sizeof rank) != sizeof rank)
            return NULL;
        key += digest_mix(rank + DIGEST_GOLDEN);
    }
    if (call_argument(call, ROLE_OPTIONS) & SHRINK_ABORTS) {
        parent->has_failed = true;
        nccl_aborts++;
    }
    return new_comm(combine(key, nccl_count(&parent->counters, key, 1)));
}

/* A communicator from ncclCommGrow stays unknown, since its old members are not given its unique id. */
static void describe_creation(struct call *call) {
    enum variant variant = call->operation->variant;
    join_job();
    graph_log_collect();
    struct nccl_comm *parent = nccl_call_of(call)->comm, *made = NULL;
    if (variant == VARIANT_BRIDGE) {
        prepare_current_gpu();
        made = comm_from_id(call);
    } else if (parent && variant == VARIANT_PLAIN) {
        made = comm_from_split(call, parent);
    } else if (parent && variant == VARIANT_RESIZE) {
        made = comm_from_shrink(call, parent);
    }
    call->subject = made;
    nccl_name_comm(&call->event, variant == VARIANT_PLAIN ? parent : made);
}

/* ncclCommInitAll makes all members in this process, so any unique number serves as their identity. */
static void bind_all(const struct call *call) {
    uint64_t identity = combine(combine(recorder_clock(), getpid()), (uintptr_t)call);
    const word *handles = (const word *)call_argument(call, ROLE_HANDLE);
    for (int i = 0; i < (int)call_argument(call, ROLE_SET_SIZE); i++) {
        map_put(&comms, handles[i], new_comm(identity));
        if (!nccl_call_of(call)->in_group)
            nccl_ready_comm(handles[i]);
    }
}

static void leave_creation(struct call *call) {
    if (call->result == 0 && call->operation->variant == VARIANT_ALL)
        bind_all(call);
    if (call->result != 0 || !call->subject)
        return free(call->subject);
    struct child *child = recorder_allocate(1, sizeof *child);
    *child = (struct child){children, call_argument(call, ROLE_HANDLE), call->subject};
    children = child;
    nccl_find_children(nccl_call_of(call)->result == 0 && !nccl_call_of(call)->in_group);
}

const struct handler nccl_create_handler = {.describe = describe_creation, .exit = leave_creation};

static bool ends_handle(const struct call *call) {
    return call->operation->variant == VARIANT_PLAIN || call->operation->variant == VARIANT_CLOSE;
}

/* The kernels of a communicator that is aborted (VARIANT_CLOSE) or revoked (VARIANT_BACKGROUND) stop
 * waiting for each other, and may leave anything in their buffers. */
static void describe_freeing(struct call *call) {
    struct nccl_comm *comm = nccl_call_of(call)->comm;
    graph_log_collect();
    nccl_name_comm(&call->event, comm);
    if (comm &&
        (call->operation->variant == VARIANT_CLOSE || call->operation->variant == VARIANT_BACKGROUND)) {
        comm->has_failed = true;
        nccl_aborts++;
    }
    /* Another thread may be given the handle at once. */
    if (comm && ends_handle(call))
        map_remove(&comms, call_argument(call, ROLE_COMM));
}

static void leave_freeing(struct call *call) {
    graph_log_collect();
    if (call->operation->variant == VARIANT_PLAIN && comms.count == 0 && job_runs(LAYER_NCCL))
        job_leave(LAYER_NCCL);
}

const struct handler nccl_free_handler = {.describe = describe_freeing, .exit = leave_freeing};
