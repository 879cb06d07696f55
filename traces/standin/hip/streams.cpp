// Streams, events and graphs. Each stream is a thread that works through a queue; one lock guards them all.
#include "runtime.hpp"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

using namespace standin;

struct ihipGraph {
    std::vector<Work> nodes; // in the order of their capture, which every dependency follows
    hipStreamCaptureMode mode;
    std::thread::id thread = std::this_thread::get_id();
    bool spoiled = false;
};

struct hipGraphExec {
    std::vector<Work> nodes;
};

// A stream is never freed. Its handle is used again after hipStreamDestroy, as a real one's address is.
struct ihipStream_t {
    int device = 0;
    unsigned flags = 0;
    bool destroyed = false;
    std::deque<Work> queue;
    std::condition_variable has_work;
    uint64_t enqueued = 0, finished = 0;
    ihipGraph *capture = nullptr;
};

// An event is a place in a stream's queue.
struct ihipEvent_t {
    ihipStream_t *stream = nullptr;
    uint64_t place = 0;
    ihipGraph *capture = nullptr;

    bool passed() const { return !stream || stream->finished >= place; }
};

namespace {

using Guard = std::unique_lock<std::mutex>;

// Never destroyed: the streams' threads outlive static destructors.
auto &lock = *new std::mutex;
auto &progress = *new std::condition_variable;
auto &streams = *new std::vector<ihipStream_t *>;
thread_local hipStreamCaptureMode thread_capture_mode = hipStreamCaptureModeGlobal;

// As in HIP, the threads start in the runtime's own code, which tells them from the program's.
void *serve(void *handle) {
    ihipStream_t *stream = static_cast<ihipStream_t *>(handle);
    Guard guard(lock);
    for (;;) {
        stream->has_work.wait(guard, [&] { return !stream->queue.empty(); });
        Work work = std::move(stream->queue.front());
        stream->queue.pop_front();
        guard.unlock();
        std::exchange(work, nullptr)();
        guard.lock();
        stream->finished++;
        progress.notify_all();
    }
}

ihipStream_t *create(int device, unsigned flags) {
    auto spare = std::find_if(streams.begin(), streams.end(),
                              [](auto *s) { return s->destroyed && s->finished == s->enqueued; });
    ihipStream_t *stream = spare != streams.end() ? *spare : streams.emplace_back(new ihipStream_t);
    pthread_t thread;
    if (!std::exchange(stream->destroyed, false) && pthread_create(&thread, nullptr, serve, stream) != 0)
        abort();
    stream->device = device;
    stream->flags = flags;
    return stream;
}

using StreamOfDevice = std::map<int, ihipStream_t *>;

ihipStream_t *default_stream(StreamOfDevice &defaults, int device) {
    ihipStream_t *&stream = defaults[device];
    if (!stream)
        stream = create(device, hipStreamDefault);
    return stream;
}

ihipStream_t *null_stream(int device) {
    static auto &defaults = *new StreamOfDevice;
    return default_stream(defaults, device);
}

bool is_null(ihipStream_t *stream) { return stream == null_stream(stream->device); }

ihipStream_t *resolve(hipStream_t handle) {
    if (handle == hipStreamPerThread) {
        thread_local auto &own = *new StreamOfDevice;
        return default_stream(own, current_device());
    }
    if (!handle || handle == hipStreamLegacy)
        return null_stream(current_device());
    if (!std::count(streams.begin(), streams.end(), handle))
        return nullptr;
    if (handle->destroyed) // a real runtime may follow the dangling pointer
        abort();
    return handle;
}

ihipEvent_t end_of(ihipStream_t *stream) { return {stream, stream->enqueued, stream->capture}; }

void await(Guard &guard, ihipEvent_t event) {
    progress.wait(guard, [&] { return event.passed(); });
}

void push(ihipStream_t *stream, Work work) {
    stream->queue.push_back(std::move(work));
    stream->enqueued++;
    stream->has_work.notify_one();
}

void push_wait(ihipStream_t *stream, ihipEvent_t event) {
    if (!event.passed())
        push(stream, [event] {
            Guard guard(lock);
            await(guard, event);
        });
}

hipError_t spoil(ihipGraph *capture, hipError_t error) {
    capture->spoiled = true;
    return error;
}

// A device's null stream and its blocking streams wait for each other.
hipError_t join_implicitly(ihipStream_t *stream) {
    if (!is_null(stream)) {
        if (!(stream->flags & hipStreamNonBlocking))
            push_wait(stream, end_of(null_stream(stream->device)));
        return hipSuccess;
    }
    for (ihipStream_t *other : streams) {
        if (other == stream || other->device != stream->device || other->flags & hipStreamNonBlocking)
            continue;
        if (other->capture)
            return spoil(other->capture, hipErrorStreamCaptureImplicit);
        push_wait(stream, end_of(other));
    }
    return hipSuccess;
}

template <class Use> hipError_t with_stream(hipStream_t handle, Use use) {
    Guard guard(lock);
    ihipStream_t *stream = resolve(handle);
    return stream ? use(stream, guard) : hipErrorInvalidHandle;
}

// Everything that a stream has to finish before it counts as idle.
template <class Use> hipError_t with_end_of(hipStream_t handle, Use use) {
    return with_stream(handle, [&](ihipStream_t *stream, Guard &guard) {
        if (stream->capture)
            return spoil(stream->capture, hipErrorStreamCaptureUnsupported);
        hipError_t error = is_null(stream) ? join_implicitly(stream) : hipSuccess;
        return error ? error : use(end_of(stream), guard);
    });
}

bool still_capturing(const ihipEvent_t &event) {
    return event.capture && event.stream->capture == event.capture;
}

} // namespace

hipError_t standin::enqueue(hipStream_t handle, Work work) {
    return with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        if (stream->capture) {
            stream->capture->nodes.push_back(work);
            return stream->capture->spoiled ? hipErrorStreamCaptureInvalidated : hipSuccess;
        }
        hipError_t error = join_implicitly(stream);
        if (!error)
            push(stream, work);
        return error;
    });
}

hipError_t standin::enqueue_late(hipStream_t handle, Work work) {
    static const long delay = setting("HIP_STAND_IN_DELAY_US", 500);
    return enqueue(handle, [work] {
        if (delay)
            usleep(delay);
        work();
    });
}

hipError_t standin::wait_for_stream(hipStream_t handle) {
    if (hipError_t error = permit_unsafe_call())
        return error;
    return with_end_of(handle, [](ihipEvent_t end, Guard &guard) { return await(guard, end), hipSuccess; });
}

void standin::wait_for_device(int device) {
    Guard guard(lock);
    std::vector<ihipEvent_t> ends;
    for (ihipStream_t *stream : streams)
        if (device == EVERY_DEVICE || stream->device == device)
            ends.push_back(end_of(stream));
    for (ihipEvent_t end : ends)
        await(guard, end);
}

hipError_t standin::permit_unsafe_call() {
    Guard guard(lock);
    for (ihipStream_t *stream : streams) {
        ihipGraph *capture = stream->capture;
        if (!capture || capture->mode == hipStreamCaptureModeRelaxed ||
            thread_capture_mode == hipStreamCaptureModeRelaxed)
            continue;
        bool global =
            capture->mode == hipStreamCaptureModeGlobal && thread_capture_mode == hipStreamCaptureModeGlobal;
        if (global || capture->thread == std::this_thread::get_id())
            return spoil(capture, hipErrorStreamCaptureUnsupported);
    }
    return hipSuccess;
}

bool standin::is_capturing(hipStream_t handle) {
    Guard guard(lock);
    ihipStream_t *stream = resolve(handle);
    return stream && stream->capture;
}

hipError_t hipDeviceSynchronize() {
    hipError_t error = permit_unsafe_call();
    if (!error)
        wait_for_device(current_device());
    return answer(error);
}

hipError_t hipDeviceReset() { return hipDeviceSynchronize(); }

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
    Guard guard(lock);
    *stream = create(current_device(), flags);
    return answer(hipSuccess);
}

hipError_t hipStreamCreate(hipStream_t *stream) { return hipStreamCreateWithFlags(stream, hipStreamDefault); }

hipError_t hipStreamCreateWithPriority(hipStream_t *stream, unsigned flags, int) {
    return hipStreamCreateWithFlags(stream, flags);
}

hipError_t hipStreamGetFlags(hipStream_t handle, unsigned *flags) {
    return answer(with_stream(
        handle, [&](ihipStream_t *stream, Guard &) { return *flags = stream->flags, hipSuccess; }));
}

int hipGetStreamDeviceId(hipStream_t handle) {
    Guard guard(lock);
    ihipStream_t *stream = resolve(handle);
    return stream ? stream->device : -1;
}

hipError_t hipStreamDestroy(hipStream_t handle) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        if (stream != handle)
            return hipErrorInvalidHandle;
        stream->destroyed = true;
        return hipSuccess;
    }));
}

// ROCm 5 refuses whatever the thread's capture mode is, and leaves the capture alone.
static hipError_t permit_query() {
    if (rocm_major() > 5)
        return permit_unsafe_call();
    Guard guard(lock);
    bool refused = std::any_of(streams.begin(), streams.end(), [](ihipStream_t *stream) {
        return stream->capture && stream->capture->mode == hipStreamCaptureModeGlobal;
    });
    return refused ? hipErrorStreamCaptureUnsupported : hipSuccess;
}

hipError_t hipStreamQuery(hipStream_t handle) {
    if (hipError_t error = handle ? permit_query() : hipSuccess)
        return answer(error);
    return answer(with_end_of(
        handle, [](ihipEvent_t end, Guard &) { return end.passed() ? hipSuccess : hipErrorNotReady; }));
}

hipError_t hipStreamSynchronize(hipStream_t stream) { return answer(wait_for_stream(stream)); }

hipError_t hipStreamSynchronize_spt(hipStream_t stream) {
    return hipStreamSynchronize(stream ? stream : hipStreamPerThread);
}

hipError_t hipLaunchHostFunc(hipStream_t stream, hipHostFn_t function, void *data) {
    return answer(enqueue(stream, [=] { function(data); }));
}

hipError_t hipStreamAddCallback(hipStream_t stream, hipStreamCallback_t callback, void *data, unsigned) {
    if (is_capturing(stream))
        return answer(hipErrorStreamCaptureUnsupported);
    return answer(enqueue(stream, [=] { callback(stream, hipSuccess, data); }));
}

hipError_t standInLaunch(hipStream_t stream, hipHostFn_t run, hipHostFn_t release, void *data) {
    return answer(
        enqueue_late(stream, [run, owned = std::shared_ptr<void>(data, release)] { run(owned.get()); }));
}

hipError_t hipLaunchKernel(const void *kernel, dim3, dim3, void **arguments, size_t, hipStream_t stream) {
    const hipHostFn_t *steps = static_cast<const hipHostFn_t *>(kernel);
    return standInLaunch(stream, steps[0], steps[1], arguments[0]);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned) {
    *event = new ihipEvent_t;
    return answer(hipSuccess);
}

hipError_t hipEventCreate(hipEvent_t *event) { return hipEventCreateWithFlags(event, hipEventDefault); }

hipError_t hipEventDestroy(hipEvent_t event) {
    delete event;
    return answer(hipSuccess);
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t handle) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        hipError_t error = stream->capture ? hipSuccess : join_implicitly(stream);
        *event = end_of(stream);
        return error;
    }));
}

hipError_t hipStreamWaitEvent(hipStream_t handle, hipEvent_t event, unsigned) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        if (still_capturing(*event))
            stream->capture = event->capture;
        else
            push_wait(stream, *event);
        return hipSuccess;
    }));
}

hipError_t hipEventQuery(hipEvent_t event) {
    if (hipError_t error = permit_unsafe_call())
        return answer(error);
    Guard guard(lock);
    if (still_capturing(*event))
        return answer(spoil(event->capture, hipErrorCapturedEvent));
    return answer(event->passed() ? hipSuccess : hipErrorNotReady);
}

hipError_t hipEventSynchronize(hipEvent_t event) {
    if (hipError_t error = permit_unsafe_call())
        return answer(error);
    Guard guard(lock);
    if (still_capturing(*event))
        return answer(spoil(event->capture, hipErrorCapturedEvent));
    await(guard, *event);
    return answer(hipSuccess);
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        if (is_null(stream))
            return hipErrorStreamCaptureUnsupported;
        if (stream->capture)
            return hipErrorIllegalState;
        stream->capture = new ihipGraph{{}, mode};
        return hipSuccess;
    }));
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t *graph) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        *graph = stream->capture;
        if (!*graph)
            return hipErrorIllegalState;
        for (ihipStream_t *member : streams)
            if (member->capture == *graph)
                member->capture = nullptr;
        if (!(*graph)->spoiled)
            return hipSuccess;
        delete std::exchange(*graph, nullptr);
        return hipErrorStreamCaptureInvalidated;
    }));
}

hipError_t hipStreamIsCapturing(hipStream_t handle, hipStreamCaptureStatus *status) {
    return answer(with_stream(handle, [&](ihipStream_t *stream, Guard &) {
        *status = !stream->capture           ? hipStreamCaptureStatusNone
                  : stream->capture->spoiled ? hipStreamCaptureStatusInvalidated
                                             : hipStreamCaptureStatusActive;
        return hipSuccess;
    }));
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
    std::swap(*mode, thread_capture_mode);
    return answer(hipSuccess);
}

hipError_t hipGraphInstantiate(hipGraphExec_t *executable, hipGraph_t graph, hipGraphNode_t *, char *,
                               size_t) {
    if (!graph)
        return answer(hipErrorInvalidValue);
    *executable = new hipGraphExec{graph->nodes};
    return answer(hipSuccess);
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
    return answer(enqueue(stream, [nodes = executable->nodes] {
        for (const Work &node : nodes)
            node();
    }));
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
    delete executable;
    return answer(hipSuccess);
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
    delete graph;
    return answer(hipSuccess);
}
