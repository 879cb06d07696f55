// MPI calls made while the program's own GPU work is under way.
#include <unistd.h>

#include "array.hpp"

enum { COUNT = 1 << 12, LARGE = 1 << 19 };

// A word that the host and a kernel both poll.
struct Flag {
    volatile int *word;
    Flag() {
        hipHostMalloc((void **)&word, sizeof(int), 0);
        *word = 0;
    }
    ~Flag() { hipHostFree((void *)word); }
};

// It has only two states, so the recorder may well see the same one twice.
__global__ void churn(volatile int *data, volatile int *started, volatile int *stop) {
    for (int turn = 0; turn < 2 || !*stop; turn++) {
        for (int i = 0; i < COUNT; i += COUNT / 4)
            data[i] = turn % 2;
        *started = 1;
    }
}

__global__ void await(volatile int *started, volatile int *stop) {
    for (*started = 1; !*stop;)
        ;
}

static hipStream_t new_stream() {
    hipStream_t stream;
    hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    return stream;
}

// The mistake is to communicate before the kernel has ended.
template <class Communicate> static void after_kernel_on(Array &array, Communicate communicate) {
    Flag started, stop;
    hipStream_t stream = new_stream();
    *stop.word = !mistake;
    communicate(); // UCX waits for the device when it first meets a buffer
    if (rank == 0)
        hipLaunchKernelGGL(churn, 1, 1, 0, stream, array.data, started.word, stop.word);
    while (rank == 0 && !*started.word)
        usleep(100);
    if (!mistake)
        hipStreamSynchronize(stream);
    for (int i = 0; i < 20; i++)
        communicate();
    *stop.word = 1;
    hipStreamSynchronize(stream);
}

static void pass(int *data, int count, int from) {
    if (rank == from)
        MPI_Send(data, count, MPI_INT, 1 - from, 0, WORLD);
    if (rank == 1 - from)
        MPI_Recv(data, count, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
}

// The library leaves the GPU alone here. It may hang on a running kernel, or on a graph being built.
static void show_to_recorder(int *data, int count) {
    MPI_Request request;
    MPI_Send_init(data, count, MPI_INT, right, 0, WORLD, &request);
    MPI_Request_free(&request);
}

// It hangs if the recorder waits for the device, even while it sets itself up.
SCENARIO(kernel_awaits_the_host) {
    Array data(Values(LARGE, rank));
    Flag started, stop;
    hipStream_t stream = new_stream();
    hipLaunchKernelGGL(await, 1, 1, 0, stream, started.word, stop.word);
    while (!*started.word)
        usleep(100);
    show_to_recorder(data.data, LARGE);
    MPI_Barrier(WORLD);
    *stop.word = 1;
    hipStreamSynchronize(stream);
}

SCENARIO(kernel_writes_source) {
    Array data(patterned(COUNT, rank));
    after_kernel_on(data, [&] { pass(data.data, COUNT, 0); });
}

SCENARIO(kernel_writes_destination) {
    Array data(patterned(COUNT, rank));
    after_kernel_on(data, [&] { pass(data.data, COUNT, 1); });
}

SCENARIO(kernel_writes_operand) {
    Array data(patterned(COUNT, rank)), sum(COUNT);
    after_kernel_on(data, [&] {
        MPI_Allreduce(data.data, sum.data, COUNT, MPI_INT, MPI_SUM, WORLD);
        MPI_Allreduce(MPI_IN_PLACE, data.data, COUNT, MPI_INT, MPI_MAX, WORLD);
        MPI_Bcast(data.data, COUNT, MPI_INT, 0, WORLD);
    });
}

SCENARIO(kernel_writes_origin) {
    Array data(patterned(COUNT, rank));
    Values exposed(COUNT);
    MPI_Win window;
    MPI_Win_create(exposed.data(), COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    after_kernel_on(data, [&] {
        MPI_Win_fence(0, window);
        if (rank == 0)
            MPI_Put(data.data, COUNT, MPI_INT, 1, 0, COUNT, MPI_INT, window);
        MPI_Win_fence(0, window);
    });
    MPI_Win_free(&window);
}

SCENARIO(kernel_writes_window) {
    Array exposed(Values(COUNT, 0));
    Values ones(COUNT, 1);
    MPI_Win window;
    MPI_Win_create(exposed.data, COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    after_kernel_on(exposed, [&] {
        MPI_Win_fence(0, window);
        if (rank == 1)
            MPI_Put(ones.data(), COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, window);
        MPI_Win_fence(0, window);
    });
    MPI_Win_free(&window);
}

// A blocking copy may return before its last bytes have reached the device.
SCENARIO(upload_and_send_at_once) {
    for (int count : {1, (int)COUNT, LARGE / 4}) {
        Array data(count);
        for (int turn = 0; turn < 5; turn++) {
            hipMemcpy(data.data, Values(count, turn * ranks + rank).data(), count * sizeof(int),
                      hipMemcpyHostToDevice);
            pass(data.data, count, 0);
            expect("message", rank != 1 || data.read() == Values(count, turn * ranks));
        }
    }
}

// The work has finished, though the program made no call that says so.
SCENARIO(kernel_is_polled) {
    Array data(patterned(COUNT, rank));
    Flag started, stop;
    *stop.word = 1;
    hipLaunchKernelGGL(await, 1, 1, 0, 0, started.word, stop.word);
    while (!*started.word)
        usleep(100);
    usleep(100000);
    pass(data.data, COUNT, 0);
    expect("message", rank != 1 || data.read() == patterned(COUNT, 0));
}

SCENARIO(graph_is_being_built) {
    Array data(Values(COUNT, rank)), other(COUNT);
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
    hipMemsetAsync(other.data, 0, sizeof(int), stream);
    show_to_recorder(data.data, COUNT);
    expect("the graph", hipStreamEndCapture(stream, &graph) == hipSuccess);
    hipDeviceSynchronize();
}

SCENARIO(last_error_and_device_are_kept) {
    Array data(Values(LARGE, rank));
    Values on_host(LARGE);
    int devices, current;
    hipGetDeviceCount(&devices);
    hipSetDevice(devices - 1);
    hipError_t error = hipFree(&devices);
    pass(data.data, LARGE, 0);
    expect("the last error", error != hipSuccess && hipGetLastError() == error);
    pass(on_host.data(), LARGE, 0);
    expect("no error", hipGetLastError() == hipSuccess);
    expect("the device", hipGetDevice(&current) == hipSuccess && current == devices - 1);
    hipSetDevice(0);
}
