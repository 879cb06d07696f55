// SHMEM's stream-ordered calls, for rocSHMEM or NVSHMEM:
//
//     on_stream [--mistake] [SCENARIO...]
//
// Kernels on the stream write and check the data, so the host waits only at a scenario's end. A PE prints
// WRONG for each check that fails, or RIGHT.
#include "shmem.hpp"

#include <algorithm>
#include <cstring>
#include <string>
#include <unistd.h>
#include <vector>

namespace {

// Each transfer is one slice, at an offset into its object.
constexpr int SLICE = 64, MOST_PES = 4, OFFSET = 2 * SLICE, TOTAL = OFFSET + (MOST_PES + 1) * SLICE;
constexpr size_t BYTES = SLICE * sizeof(int);

int me, pes, left, right, round_number;
bool mistake;
hipStream_t stream, other_stream;
int *source, *dest, *errors;
uint64_t *signals;

__host__ __device__ int pattern(int key, int index) { return key << 12 | index; }
int key_of(int pe) { return round_number * 2 * MOST_PES + pe; }

__global__ void fill_kernel(int *values, int count, int key) {
    for (int i = threadIdx.x; i < count; i += blockDim.x)
        values[i] = pattern(key, i);
}

__global__ void expect_kernel(const int *slice, int key, int first, int *errors) {
    for (int i = 0; i < SLICE; i++)
        *errors += slice[i] != pattern(key, first + i);
}

__global__ void pause_kernel(int milliseconds) {
#ifdef HIP_STAND_IN
    usleep(milliseconds * 1000);
#else
    for (long long start = clock64(); clock64() - start < milliseconds * 1500000ll;)
        ;
#endif
}

void fill(int *values, int count, int key, hipStream_t on = stream) {
    hipLaunchKernelGGL(fill_kernel, 1, 32, 0, on, values, count, key);
}

// The slice must hold what PE pe has in its source from index `first` on.
void expect_from(const int *slice, int pe, int first = OFFSET, hipStream_t on = stream) {
    hipLaunchKernelGGL(expect_kernel, 1, 1, 0, on, slice, key_of(pe), first, errors);
}

void delay(hipStream_t on, int milliseconds = 100) {
    hipLaunchKernelGGL(pause_kernel, 1, 1, 0, on, milliseconds);
}

void renew_source() {
    round_number++;
    fill(source, TOTAL, key_of(me));
}

// Gives every PE new data and an idle signal, once all are done with the old.
void next_round() {
    ON_STREAM(barrier_all)(stream);
    renew_source();
    fill(dest, TOTAL, key_of(MOST_PES + me));
    MUST(hipMemsetAsync(signals, 0, 2 * sizeof *signals, stream));
    ON_STREAM(barrier_all)(stream);
}

struct Scenario {
    std::string name;
    void (*run)();
};
std::vector<Scenario> scenarios;

#define SCENARIO(name)                                                                                       \
    void name();                                                                                             \
    [[maybe_unused]] const bool added_##name = (scenarios.push_back({#name, name}), true);                   \
    void name()

SCENARIO(put) {
    ON_STREAM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right, stream);
    ON_STREAM(barrier_all)(stream);
    expect_from(dest + OFFSET, left);
}

SCENARIO(put_quiet) {
    ON_STREAM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right, stream);
    ON_STREAM(quiet)(stream);
    ON_STREAM(sync_all)(stream);
    expect_from(dest + OFFSET, left);
}

SCENARIO(get) {
    ON_STREAM(getmem)(dest + OFFSET, source + OFFSET, BYTES, right, stream);
    expect_from(dest + OFFSET, right);
}

// PE 0 sends late, so that a wait which does not wait is always too early.
SCENARIO(put_signal) {
    if (me == 0)
        delay(stream);
    ON_STREAM(putmem_signal)
    (dest + OFFSET, source + OFFSET, BYTES, signals, 7, CONSTANT(SIGNAL_SET), right, stream);
    ON_STREAM(signal_wait_until)(signals, CONSTANT(CMP_EQ), 7, stream);
    expect_from(dest + OFFSET, left);
}

SCENARIO(broadcast) {
    ON_STREAM(broadcastmem)(CONSTANT(TEAM_WORLD), dest + OFFSET, source + OFFSET, BYTES, 0, stream);
    if (me != 0)
        expect_from(dest + OFFSET, 0);
}

SCENARIO(alltoall) {
    ON_STREAM(alltoallmem)(CONSTANT(TEAM_WORLD), dest + OFFSET, source + OFFSET, BYTES, stream);
    for (int pe = 0; pe < pes; pe++)
        expect_from(dest + OFFSET + pe * SLICE, pe, OFFSET + me * SLICE);
}

SCENARIO(fcollect) {
    ON_STREAM(fcollectmem)(CONSTANT(TEAM_WORLD), dest + OFFSET, source + OFFSET, BYTES, stream);
    for (int pe = 0; pe < pes; pe++)
        expect_from(dest + OFFSET + pe * SLICE, pe);
}

SCENARIO(nine_calls) {
    for (auto step : {put, put_quiet, get, put_signal, broadcast, alltoall}) {
        next_round();
        step();
    }
}

// The mistake is a source that holds one PE's block, where the call reads one for every PE.
SCENARIO(alltoall_source_size) {
    int count = mistake ? SLICE : pes * SLICE;
    int *blocks = static_cast<int *>(SHMEM(malloc)(count * sizeof(int)));
    fill(blocks, count, key_of(me));
    ON_STREAM(alltoallmem)(CONSTANT(TEAM_WORLD), dest, blocks, BYTES, stream); // reads every block
    for (int pe = 0; pe < pes; pe++)
        expect_from(dest + pe * SLICE, pe, me * SLICE);
    MUST(hipStreamSynchronize(stream));
    SHMEM(free)(blocks);
}

// One buffer is used again and again, with signals in both directions and no barrier.
SCENARIO(pipeline) {
    for (int turn = 1; turn <= 8; turn++) {
        renew_source();
        ON_STREAM(putmem_signal)
        (dest + OFFSET, source + OFFSET, BYTES, &signals[0], 1, CONSTANT(SIGNAL_ADD), right, stream);
        ON_STREAM(signal_wait_until)(&signals[0], CONSTANT(CMP_GE), turn, stream);
        expect_from(dest + OFFSET, left);
        ON_STREAM(putmem_signal)
        (dest, source, sizeof(int), &signals[1], turn, CONSTANT(SIGNAL_SET), left, stream);
        ON_STREAM(signal_wait_until)(&signals[1], CONSTANT(CMP_GT), turn - 1, stream);
    }
}

// One stream puts and the other reads the result back. The mistake leaves out the event between them.
SCENARIO(two_streams) {
    hipEvent_t put_done;
    MUST(hipEventCreate(&put_done));
    MUST(hipStreamSynchronize(stream));
    delay(stream);
    ON_STREAM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right, stream);
    ON_STREAM(quiet)(stream);
    MUST(hipEventRecord(put_done, stream));
    if (!mistake)
        MUST(hipStreamWaitEvent(other_stream, put_done, 0));
    ON_STREAM(getmem)(dest, dest + OFFSET, BYTES, right, other_stream);
    expect_from(dest, me, OFFSET, other_stream);
    MUST(hipStreamSynchronize(other_stream));
    MUST(hipEventDestroy(put_done));
}

// Every PE enqueues its wait before any enqueues a signal, so a wrapper that waits for the stream hangs.
SCENARIO(wait_before_signal) {
    // CUDA loads a kernel at its first launch, which can itself wait for the device.
    put_signal();
    next_round();
    MUST(hipStreamSynchronize(stream));
    ON_STREAM(signal_wait_until)(signals, CONSTANT(CMP_NE), 0, stream);
    expect_from(dest + OFFSET, left);
    usleep(20000);
    ON_STREAM(putmem_signal)
    (dest + OFFSET, source + OFFSET, BYTES, signals, 1, CONSTANT(SIGNAL_SET), right, other_stream);
    MUST(hipStreamSynchronize(other_stream));
}

SCENARIO(graph) {
    hipGraph_t captured;
    hipGraphExec_t executable;
    MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    ON_STREAM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right, stream);
    ON_STREAM(barrier_all)(stream);
    MUST(hipStreamEndCapture(stream, &captured));
    MUST(hipGraphInstantiate(&executable, captured, nullptr, nullptr, 0));
    for (int turn = 0; turn < 3; turn++) {
        next_round();
        MUST(hipGraphLaunch(executable, stream));
        expect_from(dest + OFFSET, left);
    }
    MUST(hipStreamSynchronize(stream));
    MUST(hipGraphExecDestroy(executable));
    MUST(hipGraphDestroy(captured));
}

__global__ void put_signal_kernel(int *to, const int *from, uint64_t *signal, int pe) {
    IN_KERNEL(putmem_signal)(to, from, BYTES, signal, 1, CONSTANT(SIGNAL_SET), pe);
}

// A kernel overwrites what a recorded put delivered, and sends the signal that a recorded wait and get rely
// on.
SCENARIO(calls_in_kernel) {
    ON_STREAM(putmem)(dest + OFFSET, source, BYTES, right, stream);
    ON_STREAM(quiet)(stream);
    hipLaunchKernelGGL(put_signal_kernel, 1, 1, 0, stream, dest + OFFSET, source + OFFSET, signals, right);
    ON_STREAM(signal_wait_until)(signals, CONSTANT(CMP_EQ), 1, stream);
    expect_from(dest + OFFSET, left);
    ON_STREAM(getmem)(dest, source + OFFSET, BYTES, left, stream);
    expect_from(dest, left);
}

// The last two PEs, whose numbers in the team differ from the world's when there are three or more.
SCENARIO(team_broadcast) {
    SHMEM(team_t) team;
    MUST(hipStreamSynchronize(stream));
    SHMEM(team_split_strided)(CONSTANT(TEAM_WORLD), pes - 2, 1, 2, nullptr, 0, &team);
    if (team == CONSTANT(TEAM_INVALID))
        return;
    ON_STREAM(broadcastmem)(team, dest + OFFSET, source + OFFSET, BYTES, 1, stream);
    if (SHMEM(team_my_pe)(team) == 0)
        expect_from(dest + OFFSET, pes - 1);
    MUST(hipStreamSynchronize(stream));
    SHMEM(team_destroy)(team);
}

// The first two PEs synchronise their own team and the world on two streams, in opposite orders.
SCENARIO(teams_side_by_side) {
    SHMEM(team_t) teams[2] = {CONSTANT(TEAM_WORLD)};
    hipStream_t streams[2] = {stream};
    MUST(hipStreamSynchronize(stream));
    MUST(hipStreamCreateWithFlags(&streams[1], hipStreamNonBlocking));
    SHMEM(team_split_strided)(CONSTANT(TEAM_WORLD), 0, 1, 2, nullptr, 0, &teams[1]);
    for (int round = 0; round < 4; round++) {
        for (int i : {me % 2, 1 - me % 2})
            if (teams[i] != CONSTANT(TEAM_INVALID))
                ON_STREAM(team_sync)(teams[i], streams[i]);
        for (int i : {me % 2, 1 - me % 2})
            MUST(hipStreamSynchronize(streams[i]));
    }
}

SCENARIO(host_put_and_get) {
    MUST(hipStreamSynchronize(stream));
    SHMEM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right);
    SHMEM(quiet)();
    SHMEM(sync_all)();
    expect_from(dest + OFFSET, left);
    SHMEM(int_get)(dest, source + OFFSET, SLICE, right);
    expect_from(dest, right);
    MUST(hipStreamSynchronize(stream));
    SHMEM(barrier_all)();
}

#ifndef __NVCC__ // NVSHMEM's host atomics need a network transport
SCENARIO(host_atomics) {
    constexpr unsigned TURNS = 50;
    MUST(hipStreamSynchronize(stream));
    SHMEM(barrier_all)();
    for (unsigned turn = 0; turn < TURNS; turn++)
        SHMEM(uint64_atomic_fetch_add)(signals, 1, 0);
    SHMEM(barrier_all)();
    *errors += SHMEM(uint64_atomic_fetch)(signals, 0) != pes * TURNS;
    SHMEM(barrier_all)();
}
#endif

// Large enough that the recorder takes digests on the device.
SCENARIO(large_transfers) {
    constexpr int COUNT = 3 << 19;
    int *from = static_cast<int *>(SHMEM(malloc)(COUNT * sizeof(int)));
    int *to = static_cast<int *>(SHMEM(malloc)(2 * COUNT * sizeof(int)));
    fill(from, COUNT, key_of(me));
    fill(to, 2 * COUNT, key_of(MOST_PES + me));
    ON_STREAM(barrier_all)(stream);
    ON_STREAM(putmem)(to + COUNT, from, COUNT * sizeof(int), right, stream);
    ON_STREAM(barrier_all)(stream);
    expect_from(to + 2 * COUNT - SLICE, left, COUNT - SLICE);
    ON_STREAM(getmem)(to, from, COUNT * sizeof(int), right, stream);
    expect_from(to, right, 0);
    ON_STREAM(barrier_all)(stream);
    MUST(hipStreamSynchronize(stream));
    SHMEM(free)(to);
    SHMEM(free)(from);
}

// The null stream orders a put on one blocking stream before a get on another.
SCENARIO(null_stream) {
    hipStream_t first, second;
    MUST(hipStreamCreate(&first));
    MUST(hipStreamCreate(&second));
    MUST(hipStreamSynchronize(stream));
    delay(first, 20);
    ON_STREAM(putmem)(dest + OFFSET, source + OFFSET, BYTES, right, first);
    delay(nullptr, 0); // a quiet that has nothing to do may enqueue nothing
    ON_STREAM(quiet)(nullptr);
    ON_STREAM(getmem)(dest, dest + OFFSET, BYTES, right, second);
    expect_from(dest, me, OFFSET, second);
    MUST(hipDeviceSynchronize());
    MUST(hipStreamDestroy(first));
    MUST(hipStreamDestroy(second));
}

// Each word goes on a stream of its own, which is destroyed with its work still to do.
SCENARIO(many_streams) {
    MUST(hipStreamSynchronize(stream));
    for (int i = 0; i < SLICE; i++) {
        hipStream_t own;
        MUST(hipStreamCreateWithFlags(&own, hipStreamNonBlocking));
        delay(own, 20);
        ON_STREAM(putmem)(dest + OFFSET + i, source + OFFSET + i, sizeof(int), right, own);
        MUST(hipStreamDestroy(own));
    }
    MUST(hipDeviceSynchronize());
    ON_STREAM(barrier_all)(stream);
    expect_from(dest + OFFSET, left);
}

// More calls than the recorder has room to follow are enqueued before the first can run.
SCENARIO(long_queue) {
    int turns = getenv("TURNS") ? atoi(getenv("TURNS")) : 4;
    delay(stream, turns / 2);
    for (int turn = 0; turn < turns; turn++) {
        renew_source();
        put();
        ON_STREAM(barrier_all)(stream);
    }
}

bool run(const Scenario &scenario) {
    next_round();
    scenario.run();
    ON_STREAM(barrier_all)(stream);
    MUST(hipStreamSynchronize(stream));
    MUST(hipGetLastError());
    if (*errors == 0)
        return true;
    printf("WRONG %s: %d values on PE %d\n", scenario.name.c_str(), *errors, me);
    *errors = 0;
    return false;
}

} // namespace

int main(int argc, char **argv) {
    mistake = argc > 1 && strcmp(argv[1], "--mistake") == 0;
    std::vector<Scenario> chosen;
    for (int i = 1 + mistake; i < argc; i++) {
        auto found =
            std::find_if(scenarios.begin(), scenarios.end(), [&](auto &s) { return s.name == argv[i]; });
        if (found == scenarios.end())
            return fprintf(stderr, "no scenario is called %s\n", argv[i]), 2;
        chosen.push_back(*found);
    }

    MUST(hipSetDevice(0));
    start_shmem();
    me = SHMEM(my_pe)(), pes = SHMEM(n_pes)();
    if (pes < 2 || pes > MOST_PES)
        return fprintf(stderr, "run with 2 to %d PEs\n", MOST_PES), 2;
    left = (me + pes - 1) % pes, right = (me + 1) % pes;
    MUST(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    MUST(hipStreamCreateWithFlags(&other_stream, hipStreamNonBlocking));
    MUST(hipHostMalloc(&errors, sizeof *errors));
    *errors = 0;
    source = static_cast<int *>(SHMEM(malloc)(TOTAL * sizeof(int)));
    dest = static_cast<int *>(SHMEM(malloc)(TOTAL * sizeof(int)));
    signals = static_cast<uint64_t *>(SHMEM(malloc)(2 * sizeof *signals));

    bool all_right = true;
    for (const Scenario &scenario : chosen.empty() ? scenarios : chosen)
        all_right &= run(scenario);
    if (all_right)
        puts("RIGHT");

    SHMEM(free)(signals);
    SHMEM(free)(dest);
    SHMEM(free)(source);
    MUST(hipStreamDestroy(other_stream));
    MUST(hipStreamDestroy(stream));
    end_shmem();
}
