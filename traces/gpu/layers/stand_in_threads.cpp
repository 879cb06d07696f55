// Runs the source of the recorder's reading kernels on the host. Each thread of a group is a coroutine, and
// they take turns from one exchange or barrier to the next. It tests the kernels' logic, not a GPU's compiler
// or its memory.
#include <hip/hip_runtime.h>

#include <cstring>
#include <functional>
#include <string_view>
#include <ucontext.h>

namespace {

constexpr unsigned THREAD_COUNT = 256;

struct Group {
    struct Thread {
        void *resume[5];
        unsigned exchanges;
        alignas(16) char stack[16 << 10];
    } threads[THREAD_COUNT];
    void *finish[5];
    unsigned running, index, offered[2][THREAD_COUNT];
    std::function<void()> kernel;
};

thread_local Group *group;

// swapcontext makes a system call each time, and these make none.
__attribute__((noinline)) void jump(void **to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) void switch_to(void **from, void **to) {
    if (!__builtin_setjmp(from))
        jump(to);
}

void take_turns() {
    void **from = group->threads[group->running].resume;
    group->running = (group->running + 1) % THREAD_COUNT;
    switch_to(from, group->threads[group->running].resume);
}

unsigned exchange(unsigned value, unsigned lanes) {
    unsigned self = group->running, *offered = group->offered[group->threads[self].exchanges++ % 2];
    offered[self] = value;
    take_turns();
    return offered[self ^ lanes];
}

void serve() {
    switch_to(group->threads[group->running].resume, group->finish);
    for (;;) {
        group->kernel();
        if (group->running + 1 < THREAD_COUNT)
            take_turns();
        else
            switch_to(group->threads[group->running].resume, group->finish);
    }
}

__attribute__((noinline)) void start_thread(Group::Thread &thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {thread.stack, 0, sizeof thread.stack};
    makecontext(&context, serve, 0);
    if (!__builtin_setjmp(group->finish))
        setcontext(&context);
}

void run_groups(unsigned count, std::function<void()> kernel) {
    if (!group)
        for (group = new Group(); group->running < THREAD_COUNT; group->running++)
            start_thread(group->threads[group->running]);
    group->kernel = kernel;
    for (group->index = 0; group->index < count; group->index++)
        switch_to(group->finish, group->threads[group->running = 0].resume);
}

} // namespace

#define THREAD (group->running)
#define CHUNK (group->index)
#define BARRIER() take_turns()
#define EXCHANGE(value, lanes) exchange(value, lanes)
#define SYSTEM_FENCE() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define ON_CHIP static thread_local
#include "recorder/device/kernel_common.hip"
#include "recorder/device/reading_request.h"

#include "recorder/device/reading_kernel.hip"

extern "C" int stand_in_launch_reading(const char *name, unsigned groups, hipStream_t stream,
                                       void **arguments) {
    auto is = [name](std::string_view wanted) { return strncmp(name, wanted.data(), wanted.size()) == 0; };
    if (is("verbatim_read")) {
        auto kernel = is("verbatim_read_rare") ? verbatim_read_rare : verbatim_read_common;
        reading_request request = *static_cast<reading_request *>(arguments[0]);
        request.start = reinterpret_cast<u64>(standInView(reinterpret_cast<void *>(request.start)));
        return hip_stand_in::launch(stream, [=] { run_groups(groups, [=] { kernel(request); }); });
    }
    graph_ring *ring = *static_cast<graph_ring **>(arguments[0]);
    graph_cell *cell = *static_cast<graph_cell **>(arguments[1]);
    if (is("verbatim_seal"))
        return hip_stand_in::launch(stream, [=] { verbatim_seal(ring, cell); });
    return hip_stand_in::launch(
        stream, [=, size = *static_cast<u64 *>(arguments[2])] { verbatim_claim(ring, cell, size); });
}
