/* Gets the calls of the stand-in driver as CUDA's runtime does, and checks which of them leave work pending. It
 * is linked with the recorder's objects. */
#include <dlfcn.h>
#include <stdio.h>

#include "abi/abi.h"
#include "recorder/device/device.h"

enum { FIRST = 0x100, SECOND = 0x200, CUDA_12 = 12080, CUDA_13 = 13000, LATER = 99000, PER_THREAD = 2 };

static const word stream_of_second = (word)SECOND << 32 | 0x10;
static int (*get_proc_address)(const char *, abi_function *, int, uint64_t, int *);
static bool failed;

static abi_function find(const char *name, int version, uint64_t flags) {
    abi_function function;
    get_proc_address(name, &function, version, flags, NULL);
    return function;
}

#define CALL_FORM(name, version, flags, ...) abi_invoke(find(#name, version, flags), (word[ABI_MAX_PARAMS]){__VA_ARGS__})
#define CALL(name, version, ...) CALL_FORM(name, version, 0, __VA_ARGS__)

static void expect(const char *what, bool pending) {
    if (device_work_pending() != pending) {
        printf("WRONG %s\n", what);
        failed = true;
    }
}

static void synchronise_both(const char *what) {
    CALL(cuCtxSynchronize, CUDA_13, FIRST);
    expect(what, true);
    CALL(cuCtxSynchronize, CUDA_13, SECOND);
    expect(what, false);
}

int main(int argc, char **argv) {
    void *driver = dlopen(argv[argc - 1], RTLD_LAZY);
    get_proc_address = dlsym(driver, "cuGetProcAddress_v2");
    int (*set_current)(word) = dlsym(driver, "cuCtxSetCurrent");

    set_current(SECOND);
    CALL(cuMemsetD2D16, CUDA_12, 0);
    set_current(FIRST);
    CALL(cuStreamSynchronize, CUDA_12, 0);
    expect("another context's null stream", true);
    CALL(cuCtxSynchronize, CUDA_12, SECOND); /* this form has no argument */
    expect("another context", true);
    CALL(cuCtxSynchronize, CUDA_13, SECOND);
    expect("a context that is named", false);

    CALL(cuMemcpyBatchAsync, CUDA_12, [8] = stream_of_second);
    synchronise_both("a stream of a context that is not current");
    CALL(cuMemcpyBatchAsync, CUDA_13, [7] = stream_of_second);
    expect("a batch of copies", true);
    CALL(cuStreamSynchronize, LATER, stream_of_second);
    expect("the stream of the newer form", false);

    CALL_FORM(cuStreamWriteValue32, CUDA_13, PER_THREAD, 0);
    CALL(cuStreamSynchronize, CUDA_13, 0);
    expect("the thread's stream", true);
    CALL_FORM(cuStreamSynchronize, CUDA_13, PER_THREAD, 0);
    expect("a wait for the thread's stream", false);

    find("cuFillOfALaterRelease", LATER, 0);
    CALL(cuMemGetInfo, LATER, 0);
    expect("a lookup, and a harmless call", false);
    CALL(cuFillOfALaterRelease, LATER, 0);
    synchronise_both("an unknown call");
    CALL(cuGraphLaunch, LATER, 0);
    synchronise_both("an unknown form of a known call");

    if (!failed)
        puts("RIGHT");
    return 0;
}
