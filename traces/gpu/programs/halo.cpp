// A halo is received while the program's own GPU work writes the interior next to it, which is legal. With WAIT
// set, the program waits for that work first. It is for the stand-in, with two devices.
#include <dlfcn.h>
#include <hip/hip_ext.h>
#include <unistd.h>

#include "array.hpp"

enum { HALO = 64, INTERIOR = 64, WRITTEN = 0x07070707 };

static void write_word(void *word) { *static_cast<int *>(standInView(word)) = WRITTEN; }
static const hipHostFn_t kernel[] = {write_word, [](void *) {}};
static const hipFunction_t function = (hipFunction_t)kernel;

static hipStream_t stream_on(int device) {
    hipStream_t stream;
    hipSetDevice(device);
    hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
    hipSetDevice(0);
    return stream;
}

// The sender holds back until the work has run, so that it runs inside the receive.
template <class Enqueue, class Wait> static void exchange(Enqueue enqueue, Wait wait) {
    Array field(HALO + INTERIOR);
    Values halo = patterned(HALO, 0);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        usleep(4 * atoi(getenv("HIP_STAND_IN_DELAY_US")));
        MPI_Send(halo.data(), HALO, MPI_INT, 1, 0, WORLD);
        return;
    }
    expect("the call", enqueue(field.data + HALO + 4) == hipSuccess);
    if (getenv("WAIT"))
        wait();
    MPI_Recv(field.data, HALO, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    wait();
    Values now = field.read();
    expect("the halo", Values(now.begin(), now.begin() + HALO) == halo);
    expect("the interior", now[HALO + 4] == WRITTEN);
}

template <class Enqueue> static void exchange_on(hipStream_t stream, Enqueue enqueue) {
    exchange([&](void *word) { return enqueue(word, stream); }, [&] { hipStreamSynchronize(stream); });
}

template <class Enqueue> static void exchange_on_a_stream(Enqueue enqueue) { exchange_on(stream_on(0), enqueue); }

// A wait for the stream cannot be matched with these calls.
template <class Enqueue> static void exchange_on_a_hidden_stream(Enqueue enqueue) {
    exchange([&](void *word) { return enqueue(word, stream_on(0)); },
             [] {
                 for (int device : {1, 0}) {
                     hipSetDevice(device);
                     hipDeviceSynchronize();
                 }
             });
}

static hipError_t launch(void *word, hipStream_t stream) { return hipLaunchKernel(kernel, 1, 1, &word, 0, stream); }

SCENARIO(plain_launch) { exchange_on_a_stream(launch); }

SCENARIO(module_launch) {
    exchange_on_a_stream([](void *word, hipStream_t stream) {
        expect("the 14th argument", hipExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, &word, nullptr,
                                                             nullptr, nullptr, 2) == hipErrorInvalidValue);
        return hipExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, &word, nullptr, nullptr, nullptr, 0);
    });
}

SCENARIO(mangled_launch) {
    exchange_on_a_stream([](void *word, hipStream_t stream) {
        return mangledExtModuleLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, &word, nullptr, nullptr, nullptr, 0);
    });
}

SCENARIO(configured_launch) {
    exchange_on_a_stream([](void *word, hipStream_t stream) {
        hipLaunchConfig_t config = {1, 1, 0, stream, nullptr, 0};
        return hipLaunchKernelExC(&config, kernel, &word);
    });
}

SCENARIO(launch_on_two_devices) {
    exchange_on_a_stream([](void *word, hipStream_t stream) {
        static int unused;
        void *elsewhere = &unused;
        hipStream_t other = stream_on(1);
        hipLaunchParams launches[] = {{(void *)kernel, 1, 1, &elsewhere, 0, other}, {(void *)kernel, 1, 1, &word, 0, stream}};
        launch(elsewhere, stream); // the second launch is still to run when the first is over
        hipError_t error = hipExtLaunchMultiKernelMultiDevice(launches, 2, 0);
        hipStreamSynchronize(other);
        return error;
    });
}

SCENARIO(launch_by_pointer) {
    exchange_on_a_hidden_stream([](void *word, hipStream_t stream) {
        hipConfigureCall(1, 1, 0, stream);
        hipSetupArgument(&word, sizeof word, 0);
        return hipLaunchByPtr(kernel);
    });
}

SCENARIO(memset_of_words) {
    exchange_on_a_stream([](void *word, hipStream_t stream) { return hipMemsetD32Async(word, WRITTEN, 1, stream); });
}

SCENARIO(memset_in_3d) {
    exchange_on_a_hidden_stream(
        [](void *word, hipStream_t stream) { return hipMemset3DAsync({word, 4, 4, 1}, 7, {4, 1, 1}, stream); });
}

static const int written = WRITTEN;

SCENARIO(peer_copy) {
    exchange_on_a_stream(
        [](void *word, hipStream_t stream) { return hipMemcpyPeerAsync(word, 0, &written, 1, 4, stream); });
}

SCENARIO(peer_copy_on_the_null_stream) {
    exchange_on(nullptr, [](void *word, hipStream_t) { return hipMemcpyPeer(word, 0, &written, 1, 4); });
}

SCENARIO(written_value) {
    exchange_on_a_stream([](void *word, hipStream_t stream) { return hipStreamWriteValue32(stream, word, WRITTEN, 0); });
}

// The recorder must pass a floating-point argument on, so the value comes from one.
template <class Fill> static void exchange_with_unknown(Fill fill) {
    exchange_on_a_hidden_stream([=](void *word, hipStream_t stream) {
        return fill(static_cast<int *>(word), double(WRITTEN), stream);
    });
}

static void look_up_and_exchange(void *library) {
    exchange_with_unknown((decltype(&hipFillOfALaterRelease))dlsym(library, "hipFillOfALaterRelease"));
}

SCENARIO(unknown_call_from_its_library) { look_up_and_exchange(dlopen("libamdhip64.so.6", RTLD_LAZY)); }
SCENARIO(unknown_call_from_any_library) { look_up_and_exchange(RTLD_DEFAULT); }

#ifdef LINK_TO_UNKNOWN_CALL
SCENARIO(unknown_call_by_name) { exchange_with_unknown(hipFillOfALaterRelease); }
#endif

// The work is on device 1, and the program first waits for something of device 0's.
template <class Distraction> static void exchange_after(hipStream_t stream, Distraction wait_on_device_0) {
    exchange(
        [&](void *word) {
            hipSetDevice(stream ? 0 : 1);
            hipError_t error = launch(word, stream);
            hipSetDevice(0);
            wait_on_device_0();
            return error;
        },
        [] {
            hipSetDevice(1);
            hipDeviceSynchronize();
            hipSetDevice(0);
        });
}

SCENARIO(other_device_is_synchronised) { exchange_after(stream_on(1), hipDeviceSynchronize); }

SCENARIO(other_null_stream_is_synchronised) {
    exchange_after(nullptr, [] { hipStreamSynchronize(nullptr); });
}

// The recorder asks device 0's null stream of its own accord.
SCENARIO(other_null_stream_is_idle) {
    exchange_after(nullptr, [] {});
}

SCENARIO(other_null_stream_has_an_event) {
    exchange_after(nullptr, [] {
        hipEvent_t event;
        hipEventCreate(&event);
        hipEventRecord(event, nullptr);
        hipEventSynchronize(event);
    });
}

// The work is never near the message, which is in pageable memory.
SCENARIO(pageable_message_beside_a_kernel) {
    static int unused;
    hipStream_t stream = stream_on(0);
    launch(&unused, stream);
    static int message[HALO];
    fill(message, HALO, rank);
    if (rank == 0)
        MPI_Send(message, HALO, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(message, HALO, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    expect("the message", Values(message, message + HALO) == patterned(HALO, 0));
    hipStreamSynchronize(stream);
}

SCENARIO(message_while_a_graph_is_built) {
    Array data(patterned(HALO, rank));
    hipStream_t stream = stream_on(0);
    hipGraph_t graph;
    hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal);
    if (rank == 0)
        MPI_Send(data.data, HALO, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(data.data, HALO, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    expect("the graph", hipStreamEndCapture(stream, &graph) == hipSuccess);
    expect("the message", data.read() == patterned(HALO, 0));
}
