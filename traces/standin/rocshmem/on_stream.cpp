// The stream-ordered calls: each launches one kernel. Nine of them go through the dispatch table.
#include "library.hpp"

extern "C" int rocprofiler_register_library_api_table(const char *name, uint32_t (*import)(),
                                                      uint32_t version, void **tables, uint64_t table_count,
                                                      uint64_t *id);

namespace rocshmem {
namespace standin {
namespace {

using hip_stand_in::launch;

void apply_signal(uint64_t *symmetric, uint64_t signal, int operation, int pe) {
    auto *word = reinterpret_cast<uint64_t *>(remote(symmetric, pe));
    if (operation == ROCSHMEM_SIGNAL_ADD)
        __atomic_fetch_add(word, signal, __ATOMIC_SEQ_CST);
    else
        __atomic_store_n(word, signal, __ATOMIC_SEQ_CST);
}

struct Kernels {
    using Stream = hipStream_t;
    using Team = rocshmem_team_t;

    static int my_pe() { return standin::my_pe; }
    static Team world() { return ROCSHMEM_TEAM_WORLD; }
    static int size(Team team) { return team_of(team).size; }
    static void *base_of(const void *address) { return standin::base_of(address); }

    static void quiet(Stream stream) {
        launch(stream, [] { complete(DEVICE); });
    }

    static void sync(Team team, Stream stream) {
        launch(stream, [team = team_of(team)] { meet(team, DEVICE); });
    }

    static void barrier(Team team, Stream stream) {
        launch(stream, [team = team_of(team)] { complete(DEVICE), meet(team, DEVICE); });
    }

    static void sync_all(Stream stream) { sync(world(), stream); }
    static void barrier_all(Stream stream) { barrier(world(), stream); }

    static void put(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
        launch(stream, [=] { rocshmem_putmem_wg(dest, source, bytes, pe); });
    }

    static void get(void *dest, const void *source, size_t bytes, int pe, Stream stream) {
        launch(stream, [=] { copy_from(dest, source, bytes, pe); });
    }

    static void signal(uint64_t *word, uint64_t signal, int operation, int pe, Stream stream) {
        launch(stream, [=] { apply_signal(word, signal, operation, pe); });
    }

    static void put_signal(void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t signal,
                           int operation, int pe, Stream stream) {
        launch(stream, [=] { rocshmem_putmem_signal_wg(dest, source, bytes, word, signal, operation, pe); });
    }

    static void wait(uint64_t *word, int comparison, uint64_t value, Stream stream) {
        launch(stream, [=] { wait_for([=] { return holds(word, comparison, value); }); });
    }

    // Like rocSHMEM's, the collectives write to their peers without waiting for them to enter.
    static void broadcast(Team team, void *dest, const void *source, size_t bytes, int root, Stream stream) {
        launch(stream, [=, team = team_of(team)] {
            for (int index = 0; index < team.size && team.member(root) == my_pe(); index++)
                if (index != root || !getenv("ROCSHMEM_STAND_IN_SPARE_ROOT"))
                    memmove(remote(dest, team.member(index)), standInView(source), bytes);
            meet(team, DEVICE);
        });
    }

    static void alltoall(Team team, void *dest, const void *source, size_t bytes, Stream stream) {
        launch(stream, [=, team = team_of(team)] {
            const char *blocks = static_cast<char *>(standInView(source));
            for (int index = 0; index < team.size; index++)
                memmove(remote(dest, team.member(index)) + team.index_of(my_pe()) * bytes,
                        blocks + index * bytes, bytes);
            meet(team, DEVICE);
        });
    }
};

using Faulty = faults::Faulty<Kernels>;

struct DispatchTable {
    uint64_t size = sizeof(DispatchTable);
    decltype(&rocshmem_barrier_all_on_stream) barrier_all = Faulty::barrier_all;
    decltype(&rocshmem_quiet_on_stream) quiet = Kernels::quiet;
    decltype(&rocshmem_sync_all_on_stream) sync_all = Kernels::sync_all;
    decltype(&rocshmem_alltoallmem_on_stream) alltoall = Faulty::alltoall;
    decltype(&rocshmem_broadcastmem_on_stream) broadcast = Faulty::broadcast;
    decltype(&rocshmem_getmem_on_stream) get = Faulty::get;
    decltype(&rocshmem_putmem_on_stream) put = Faulty::put;
    decltype(&rocshmem_putmem_signal_on_stream) put_signal = Faulty::put_signal;
    decltype(&rocshmem_signal_wait_until_on_stream) wait = Faulty::wait;
};

uint32_t version() { return 30600; }

// The table is registered inside its first use. Releases before 3.6 never register it.
const DispatchTable &table() {
    static DispatchTable *const registered = [] {
        void *table = new DispatchTable;
        uint64_t id;
        if (!getenv("ROCSHMEM_STAND_IN_NO_TABLE") &&
            rocprofiler_register_library_api_table("rocshmem", version, version(), &table, 1, &id) > 1)
            fail("the dispatch table was refused");
        return static_cast<DispatchTable *>(table);
    }();
    return *registered;
}

} // namespace
} // namespace standin

using namespace standin;

void rocshmem_putmem_wg(void *dest, const void *source, size_t bytes, int pe) {
    start_put(DEVICE, dest, source, bytes, pe);
}

// The signal vouches for this payload only, so earlier puts may stay on their way.
void rocshmem_putmem_signal_wg(void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t signal,
                               int operation, int pe) {
    if (bytes)
        memmove(remote(dest, pe), standInView(source), bytes);
    apply_signal(word, signal, operation, pe);
}

void rocshmem_barrier_all_on_stream(hipStream_t stream) { table().barrier_all(stream); }
void rocshmem_quiet_on_stream(hipStream_t stream) { table().quiet(stream); }
void rocshmem_sync_all_on_stream(hipStream_t stream) { table().sync_all(stream); }

void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes,
                                    hipStream_t stream) {
    table().alltoall(team, dest, source, bytes, stream);
}

void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes,
                                     int root, hipStream_t stream) {
    table().broadcast(team, dest, source, bytes, root, stream);
}

void rocshmem_getmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t stream) {
    table().get(dest, source, bytes, pe, stream);
}

void rocshmem_putmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t stream) {
    table().put(dest, source, bytes, pe, stream);
}

void rocshmem_putmem_signal_on_stream(void *dest, const void *source, size_t bytes, uint64_t *word,
                                      uint64_t signal, int operation, int pe, hipStream_t stream) {
    table().put_signal(dest, source, bytes, word, signal, operation, pe, stream);
}

void rocshmem_signal_wait_until_on_stream(uint64_t *word, int comparison, uint64_t value,
                                          hipStream_t stream) {
    table().wait(word, comparison, value, stream);
}

void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t stream) { Kernels::barrier(team, stream); }
void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t stream) { Kernels::sync(team, stream); }

int rocshmem_fcollectmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes,
                                   hipStream_t stream) {
    Kernels::sync(team, stream);
    for (int index = 0; index < team_of(team).size; index++)
        Faulty::get(static_cast<char *>(dest) + index * bytes, source, bytes, team_of(team).member(index),
                    stream);
    Kernels::sync(team, stream);
    return 0;
}

} // namespace rocshmem
