/* Drives the recorder's stream evidence directly. It is linked with the recorder's objects. */
#include <hip/hip_runtime.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "digest.h"
#include "recorder/device/readback.h"
#include "recorder/device/device.h"
#include "recorder/device/sync.h"
#include "recorder/window_snapshot.h"

#ifdef HIP_ON_CUDA_H
#define VENDOR VENDOR_CUDA
#else
#define VENDOR VENDOR_HIP
#endif

enum { SHORT = 1000, LONG = (9 << 20) + 13, WINDOW = 1 };

static bool failed;
static unsigned char *memory;
static hipStream_t handle;
static atomic_bool released;
static int heard[SYNC_DESTROY_STREAM + 1];
static struct readback *short_range, *long_range, *windows;

static void expect(const char *what, bool holds) {
    if (!holds)
        printf("WRONG %s\n", what);
    failed |= !holds;
}

static void listen(const struct sync_call *call) {
    bool names_stream = call->kind != SYNC_EVENT && call->kind != SYNC_DEVICE;
    heard[call->kind] += call->succeeded && (!names_stream || call->stream == handle);
}

static void hold_stream(void *unused) {
    (void)unused;
    while (!released)
        usleep(100);
}

static void prepare(void *unused) {
    (void)unused;
    allocation_add((uintptr_t)memory, LONG, WINDOW, false);
    readback_prepare((uintptr_t)memory);
    int64_t null = stream_identify(VENDOR, NULL).id;
    struct stream own = stream_identify(VENDOR, handle);
    expect("the null stream's names", null != 0 && null == stream_identify(VENDOR, VENDOR_LEGACY_STREAM).id);
    expect("the thread's stream", stream_identify(VENDOR, hipStreamPerThread).id != null);
    expect("a stream", own.id != null && !own.is_blocking && own.id == stream_identify(VENDOR, handle).id);
}

static void enqueue(void *unused) {
    (void)unused;
    struct stream stream = stream_identify(VENDOR, handle);
    struct readback_request request = {
        .start = (uintptr_t)memory + 3, .length = SHORT, .budget = BUDGET_PAYLOADS, .target_offset = 5};
    short_range = readback_range(&stream, request);
    request.length = LONG - 3;
    long_range = readback_range(&stream, request);
    windows = readback_windows(&stream, WINDOW);
    expect("readbacks of a held stream", short_range && long_range && windows && !readback_finished(short_range));
}

static void collect(void *unused) {
    (void)unused;
    unsigned char *want = memset(malloc(LONG), 2, LONG);
    expect("finished",
           readback_finished(short_range) && readback_finished(long_range) && readback_finished(windows));
    expect("bytes", readback_bytes(short_range) && memcmp(readback_bytes(short_range), want, SHORT) == 0);
    expect("digest",
           !readback_bytes(long_range) && readback_digest(long_range) == digest_bytes(want, LONG - 3, 0));
    struct readback *readbacks[] = {short_range, long_range, windows};
    for (int i = 0; i < 3; i++) {
        readback_write(readbacks[i], 1, MARK_INITIAL);
        readback_release(readbacks[i]);
    }
    free(want);
}

/* Far more than the pool holds at once. */
static void cycle(void *unused) {
    (void)unused;
    struct stream stream = stream_identify(VENDOR, handle);
    struct readback *readback = readback_range(
        &stream,
        (struct readback_request){.start = (uintptr_t)memory, .length = 1 << 20, .budget = BUDGET_WORDS});
    expect("room in the pool", readback);
    readback_release(readback);
}

static void refuse_graph(void *unused) {
    (void)unused;
    struct stream stream = stream_identify(VENDOR, handle);
    expect("a graph", stream_is_building_graph(&stream) && !readback_marker(&stream));
}

#ifdef HIP_ON_CUDA_H
static void read_after_reset(void *unused) {
    (void)unused;
    unsigned char byte = 0;
    device_refresh();
    expect("a read after a reset", memory_copy(&byte, (uintptr_t)memory, 1) && byte == 4);
}
#endif

static void expect_pending_until_the_device_is_idle(const char *what) {
    expect(what, device_work_pending());
    hipDeviceSynchronize();
    expect(what, !device_work_pending());
}

/* With CUDA, these show that the runtime's calls reach the hooks of the driver's. */
static void count_work(void) {
    hipMemset(memory, 1, SHORT);
    expect_pending_until_the_device_is_idle("a memset on the null stream");
    hipMemcpy(memory, memory + SHORT, SHORT, hipMemcpyDefault);
    expect_pending_until_the_device_is_idle("a copy in a direction that is not given");
    hipMemsetAsync(memory, 1, SHORT, hipStreamPerThread);
    expect_pending_until_the_device_is_idle("a memset on the thread's stream");
#ifdef HIP_ON_CUDA_H
    cudaMemset2DAsync(memory, SHORT, 1, SHORT / 2, 2, handle);
    expect_pending_until_the_device_is_idle("a 2D memset");
    cudaMemcpy2D(memory, SHORT, memory + 2 * SHORT, SHORT, SHORT / 2, 2, cudaMemcpyDeviceToDevice);
    expect_pending_until_the_device_is_idle("a 2D copy");
    cudaMemcpyPeerAsync(memory, 0, memory + SHORT, 0, SHORT, handle);
    expect("a peer copy", device_work_pending());
    hipStreamSynchronize(handle);
    expect("a peer copy's stream", !device_work_pending());
#endif
}

int main(void) {
    hipMalloc((void **)&memory, LONG);
    hipStreamCreateWithFlags(&handle, hipStreamNonBlocking);
    count_work();
    hipMemsetAsync(memory, 1, LONG, handle);
    expect("pending work", device_work_pending());
    sync_listen(listen);
    hipStreamSynchronize(handle);
    expect("no pending work", !device_work_pending());
    expect("recording", recorder_run(prepare, NULL));

    hipLaunchHostFunc(handle, hold_stream, NULL);
    hipMemsetAsync(memory, 2, LONG, handle);
    recorder_run(enqueue, NULL);
    hipMemsetAsync(memory, 3, LONG, handle);
    hipEvent_t event;
    hipEventCreate(&event);
    hipEventRecord(event, handle);
    hipStreamWaitEvent(handle, event, 0);
    released = true;
    hipEventSynchronize(event);
    expect("no work after the event", !device_work_pending());
    if (!failed)
        recorder_run(collect, NULL);
    hipDeviceSynchronize();
    for (int kind = SYNC_STREAM; kind < SYNC_DESTROY_STREAM; kind++)
        expect("each synchronisation once", heard[kind] == 1);

    for (int i = 0; i < 100; i++) {
        recorder_run(cycle, NULL);
        hipStreamSynchronize(handle);
    }
    hipGraph_t graph;
    hipStreamBeginCapture(handle, hipStreamCaptureModeGlobal);
    recorder_run(refuse_graph, NULL);
    expect("the graph survives", hipStreamEndCapture(handle, &graph) == hipSuccess);
    hipStreamDestroy(handle);
    expect("the stream's end", heard[SYNC_DESTROY_STREAM] == 1);
#ifdef HIP_ON_CUDA_H
    hipDeviceReset();
    hipMalloc(&memory, SHORT);
    hipMemset(memory, 4, SHORT);
    hipDeviceSynchronize();
    recorder_run(read_after_reset, NULL);
#endif
    if (!failed)
        puts("RIGHT");
    return 0;
}
