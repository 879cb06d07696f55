// Set-up, the symmetric heap and teams. The PEs share a block of memory whose name is the unique id; MPI only
// spreads that id.
#include "library.hpp"

#include <atomic>
#include <cstdio>
#include <dlfcn.h>
#include <fcntl.h>
#include <map>
#include <sys/mman.h>

namespace rocshmem {

rocshmem_team_t host::ROCSHMEM_TEAM_WORLD, host::ROCSHMEM_TEAM_SHARED;

namespace standin {
namespace {

constexpr int MOST_PES = 64, MOST_TEAMS = 4096;
constexpr size_t HEAP_BYTES = 64 << 20, ALIGNMENT = 128;

struct Shared {
    hipIpcMemHandle_t heaps[MOST_PES];
    std::atomic<int> teams_made;
    struct {
        std::atomic<uint64_t> arrivals[2];
        int slot_of_child;
    } teams[MOST_TEAMS];
} * shared;

Team world;
char *heaps[MOST_PES];
bool started_mpi;

// By offset in the heap. Every PE makes the same choices, so the offsets agree.
std::map<size_t, size_t> objects;

// rocSHMEM 3 looks MPI up on the library's own handle, which passes preloaded wrappers by. rocSHMEM 2 links
// it.
template <class... Arguments> void mpi(const char *name, Arguments... arguments) {
    static void *library = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        fail("Open MPI is not installed");
    void *function = dlsym(getenv("ROCSHMEM_STAND_IN_LINKED_MPI") ? RTLD_DEFAULT : library, name);
    if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0)
        fail(name);
}

void join(int pe, int pes, const rocshmem_uniqueid_t &id) {
    int file = open(reinterpret_cast<const char *>(id.data()), O_RDWR | O_CLOEXEC);
    shared =
        static_cast<Shared *>(mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
    if (shared == MAP_FAILED || pes > MOST_PES)
        fail("all PEs must be on one node, and at most 64");
    close(file);
    my_pe = pe;
    world = {0, 1, pes, 0};
    ROCSHMEM_TEAM_WORLD = reinterpret_cast<rocshmem_team_t>(&world);
    ROCSHMEM_TEAM_SHARED = reinterpret_cast<rocshmem_team_t>(new Team{0, 1, pes, 1});

    void **heap = reinterpret_cast<void **>(heaps);
    if (hipExtMallocWithFlags(&heap[pe], HEAP_BYTES, hipDeviceMallocFinegrained) ||
        hipIpcGetMemHandle(&shared->heaps[pe], heap[pe]))
        fail("cannot allocate the heap");
    meet(world, HOST);
    for (int peer = 0; peer < pes; peer++)
        if (peer != pe &&
            hipIpcOpenMemHandle(&heap[peer], shared->heaps[peer], hipIpcMemLazyEnablePeerAccess))
            fail("cannot map a peer's heap");
    meet(world, HOST);
}

void join_through_mpi(void *comm) {
    int running, provided, pe, pes;
    mpi("MPI_Initialized", &running);
    if ((started_mpi = !running))
        mpi("MPI_Init_thread", nullptr, nullptr, /* MPI_THREAD_MULTIPLE */ 3, &provided);
    if (!comm)
        comm = dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world");
    mpi("MPI_Comm_rank", comm, &pe);
    mpi("MPI_Comm_size", comm, &pes);
    rocshmem_uniqueid_t id{};
    if (pe == 0)
        rocshmem_get_uniqueid(&id);
    mpi("MPI_Bcast", id.data(), int(id.size()), dlsym(RTLD_DEFAULT, "ompi_mpi_byte"), 0, comm);
    join(pe, pes, id);
}

size_t offset_of(const void *address) {
    return uintptr_t(standInView(address)) - uintptr_t(standInView(heaps[my_pe]));
}

char *allocate(size_t alignment, size_t bytes) {
    size_t offset = 0;
    for (auto [start, length] : objects) {
        if (offset + bytes <= start)
            break;
        offset = (start + length + alignment - 1) / alignment * alignment;
    }
    if (bytes == 0 || bytes > HEAP_BYTES || offset + bytes > HEAP_BYTES)
        return nullptr;
    objects[offset] = bytes;
    return heaps[my_pe] + offset;
}

} // namespace

int my_pe;

void fail(const char *why) {
    fprintf(stderr, "rocSHMEM stand-in: %s\n", why);
    abort();
}

char *remote(const void *address, int pe) {
    if (pe < 0 || pe >= world.size || offset_of(address) >= HEAP_BYTES)
        fail("no such PE, or an address outside the symmetric heap");
    return static_cast<char *>(standInView(heaps[pe])) + offset_of(address);
}

void *base_of(const void *address) {
    auto after = objects.upper_bound(offset_of(address));
    if (after == objects.begin() || offset_of(address) >= HEAP_BYTES)
        return const_cast<void *>(address);
    return heaps[my_pe] + std::prev(after)->first;
}

int Team::index_of(int pe) const {
    int index = (pe - start) / stride;
    return index >= 0 && index < size && member(index) == pe ? index : -1;
}

void meet(const Team &team, Side side) {
    auto &arrivals = shared->teams[team.slot].arrivals[side];
    uint64_t all = (arrivals++ / team.size + 1) * team.size;
    wait_for([&] { return arrivals >= all; });
}

} // namespace standin

using namespace standin;

int rocshmem_get_uniqueid(rocshmem_uniqueid_t *id) {
    int file = memfd_create("rocshmem-stand-in", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, sizeof(Shared)) != 0)
        return ROCSHMEM_ERROR;
    snprintf(reinterpret_cast<char *>(id->data()), id->size(), "/proc/%d/fd/%d", getpid(), file);
    return ROCSHMEM_SUCCESS;
}

int rocshmem_set_attr_uniqueid_args(int rank, int ranks, rocshmem_uniqueid_t *id,
                                    rocshmem_init_attr_t *attributes) {
    *attributes = {rank, ranks, *id, nullptr};
    return ROCSHMEM_SUCCESS;
}

void rocshmem_init() { join_through_mpi(nullptr); }
void rocshmem_init(ompi_communicator_t *comm) { join_through_mpi(comm); }

int rocshmem_init_thread(int, int *provided, ompi_communicator_t *comm) {
    *provided = ROCSHMEM_THREAD_MULTIPLE;
    join_through_mpi(comm);
    return ROCSHMEM_SUCCESS;
}

int rocshmem_init_attr(unsigned flags, rocshmem_init_attr_t *attributes) {
    if (flags == ROCSHMEM_INIT_WITH_UNIQUEID)
        join(attributes->rank, attributes->nranks, attributes->uid);
    else
        join_through_mpi(*static_cast<void **>(attributes->mpi_comm));
    return ROCSHMEM_SUCCESS;
}

void rocshmem_finalize() {
    rocshmem_barrier_all();
    for (int pe = 0; pe < world.size; pe++)
        (pe == my_pe ? hipFree : hipIpcCloseMemHandle)(heaps[pe]);
    if (started_mpi)
        mpi("MPI_Finalize");
}

void rocshmem_global_exit(int status) { exit(status); }
int rocshmem_my_pe() { return my_pe; }
int rocshmem_n_pes() { return world.size; }

// As in rocSHMEM, allocating ends with the public barrier and freeing begins with it.
void *rocshmem_align(size_t alignment, size_t bytes) {
    void *object = allocate(std::max(alignment, ALIGNMENT), bytes);
    rocshmem_barrier_all();
    return object;
}

void *rocshmem_malloc(size_t bytes) { return rocshmem_align(ALIGNMENT, bytes); }

void *rocshmem_calloc(size_t count, size_t size) {
    void *object = allocate(ALIGNMENT, count * size);
    if (object)
        memset(remote(object, my_pe), 0, count * size);
    rocshmem_barrier_all();
    return object;
}

void rocshmem_free(void *pointer) {
    rocshmem_barrier_all();
    objects.erase(offset_of(pointer));
}

void *rocshmem_ptr(const void *pointer, int pe) { return heaps[pe] + offset_of(pointer); }

int rocshmem_team_my_pe(rocshmem_team_t team) { return team ? team_of(team).index_of(my_pe) : -1; }
int rocshmem_team_n_pes(rocshmem_team_t team) { return team ? team_of(team).size : -1; }

int rocshmem_team_translate_pe(rocshmem_team_t from, int pe, rocshmem_team_t to) {
    return from && to ? team_of(to).index_of(team_of(from).member(pe)) : -1;
}

int rocshmem_team_split_strided(rocshmem_team_t parent_handle, int start, int stride, int size,
                                const rocshmem_team_config_t *, long, rocshmem_team_t *handle) {
    *handle = ROCSHMEM_TEAM_INVALID;
    if (!parent_handle)
        return ROCSHMEM_SUCCESS;
    const Team &parent = team_of(parent_handle);
    if (start < 0 || stride < 1 || size < 1 || start + (size - 1) * stride >= parent.size)
        return -1;
    int &slot = shared->teams[parent.slot].slot_of_child;
    if (parent.index_of(my_pe) == 0 && (slot = 2 + shared->teams_made++) >= MOST_TEAMS)
        fail("too many teams");
    meet(parent, HOST);
    Team child{parent.member(start), parent.stride * stride, size, slot};
    meet(parent, HOST);
    if (child.index_of(my_pe) >= 0)
        *handle = reinterpret_cast<rocshmem_team_t>(new Team(child));
    return ROCSHMEM_SUCCESS;
}

void rocshmem_team_destroy(rocshmem_team_t team) {
    if (team != ROCSHMEM_TEAM_WORLD && team != ROCSHMEM_TEAM_SHARED)
        delete reinterpret_cast<Team *>(team);
}

} // namespace rocshmem
