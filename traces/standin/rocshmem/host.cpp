// RMA, atomics and ordering from the host.
#include "library.hpp"

#include <string>

namespace rocshmem {
namespace standin {
namespace {

struct LatePut {
    char *to;
    std::string bytes;
};
std::mutex lock;
std::vector<LatePut> late_puts[2];

// The host's calls, in the shape that faults::Faulty wants. There is no stream.
struct Host {
    using Stream = std::nullptr_t;
    using Team = rocshmem_team_t;

    static int my_pe() { return standin::my_pe; }
    static void *base_of(const void *address) { return standin::base_of(address); }
    static void put(void *dest, const void *source, size_t bytes, int pe, Stream) {
        start_put(HOST, dest, source, bytes, pe);
    }
    static void get(void *dest, const void *source, size_t bytes, int pe, Stream) {
        copy_from(dest, source, bytes, pe);
    }
    static void sync_all(Stream) { meet(team_of(ROCSHMEM_TEAM_WORLD), HOST); }
    static void barrier_all(Stream) { complete(HOST), sync_all(nullptr); }
};
using Faulty = faults::Faulty<Host>;

void put(void *dest, const void *source, size_t bytes, int pe) {
    Faulty::put(dest, source, bytes, pe, nullptr);
}
void get(void *dest, const void *source, size_t bytes, int pe) {
    Faulty::get(dest, source, bytes, pe, nullptr);
}

template <class T> T get_value(const T *source, int pe) {
    T value;
    get(&value, source, sizeof value, pe);
    return value;
}

template <class T> void wait_until(T *word, int comparison, T value) {
    if (!faults::active("early-wait", my_pe))
        wait_for([=] { return holds(word, comparison, value); });
}

template <class T, class Change> T update(T *symmetric, int pe, Change change) {
    T *word = reinterpret_cast<T *>(remote(symmetric, pe));
    bool split = faults::active("split-atomics", my_pe);
    T old, changed;
    __atomic_load(word, &old, __ATOMIC_SEQ_CST);
    do {
        changed = change(old);
        if (split)
            return usleep(200), *word = changed, old;
    } while (!__atomic_compare_exchange(word, &old, &changed, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
    return old;
}

const rocshmem_ctx_t default_context = {&lock, nullptr};

} // namespace

void start_put(Side side, void *dest, const void *source, size_t bytes, int pe) {
    if (bytes == 0)
        return;
    const char *from = static_cast<char *>(standInView(source));
    std::lock_guard guard(lock);
    if (getenv("ROCSHMEM_STAND_IN_LATE"))
        late_puts[side].push_back({remote(dest, pe), {from, bytes}});
    else
        memmove(remote(dest, pe), from, bytes);
}

void complete(Side side) {
    std::lock_guard guard(lock);
    for (const LatePut &put : std::exchange(late_puts[side], {}))
        put.bytes.copy(put.to, put.bytes.size());
}

void copy_from(void *dest, const void *source, size_t bytes, int pe) {
    if (bytes)
        memmove(standInView(dest), remote(source, pe), bytes);
}

} // namespace standin

using namespace standin;

int rocshmem_ctx_create(int64_t, rocshmem_ctx_t *context) {
    *context = {new char, nullptr};
    return ROCSHMEM_SUCCESS;
}

void rocshmem_ctx_destroy(rocshmem_ctx_t context) {
    complete(HOST);
    delete static_cast<char *>(context.ctx_opaque);
}

void rocshmem_ctx_fence(rocshmem_ctx_t) { complete(HOST); }
void rocshmem_ctx_quiet(rocshmem_ctx_t) { complete(HOST); }
void rocshmem_fence() { rocshmem_ctx_fence(default_context); }
void rocshmem_quiet() { rocshmem_ctx_quiet(default_context); }
void rocshmem_barrier_all() { Faulty::barrier_all(nullptr); }
void rocshmem_sync_all() { Host::sync_all(nullptr); }
void rocshmem_barrier(rocshmem_team_t team) { complete(HOST), meet(team_of(team), HOST); }
void rocshmem_team_sync(rocshmem_team_t team) { meet(team_of(team), HOST); }

void rocshmem_ctx_int_broadcast(rocshmem_ctx_t, int *dest, const int *source, int count, int root, int, int,
                                int size, long *sync) {
    if (size != rocshmem_n_pes() || base_of(sync) == nullptr)
        abort();
    Host::sync_all(nullptr);
    get(dest, source, count * sizeof *dest, root);
    Host::sync_all(nullptr);
}

// As in rocSHMEM, a call without a context goes through the public one that has it.
#define ROCSHMEM_CALL(result, name, parameters, arguments, body)                                             \
    result rocshmem_ctx_##name(rocshmem_ctx_t, ROCSHMEM_UNWRAP parameters) { return body; }                  \
    result rocshmem_##name parameters {                                                                      \
        return rocshmem_ctx_##name(default_context, ROCSHMEM_UNWRAP arguments);                              \
    }
#define ROCSHMEM_LOCAL_CALL(result, name, parameters, body)                                                  \
    result rocshmem_##name parameters { return body; }
#include <rocshmem/calls.def>

} // namespace rocshmem
