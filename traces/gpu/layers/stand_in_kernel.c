/* Gives the HIP stand-in a compiler and modules, for the recorder's kernels. The digest is done by the
 * host's code, which tests how the recorder launches that kernel and uses its results, not the kernel. The
 * others are in stand_in_threads.cpp. */
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "digest.h"

static const char name[] = "verbatim_digest";

int stand_in_launch_reading(const char *name, unsigned groups, hipStream_t stream, void **arguments);

int hiprtcCreateProgram(const char **program, const char *source) {
    *program = source;
    return 0;
}

int hiprtcCompileProgram(const char *program) { return strstr(program, "verbatim_") == NULL; }

int hiprtcGetCodeSize(const char *program, size_t *size) {
    *size = strlen(program) + 1;
    return 0;
}

int hiprtcGetCode(const char *program, char *code) { return strcpy(code, program) == NULL; }
int hiprtcDestroyProgram(void) { return 0; }

/* A real one waits for the kernels that are running, and a test should feel that. */
int hipModuleLoadData(const void **module, const void *image) {
    *module = image;
    puts("KERNEL loaded");
    return hipDeviceSynchronize();
}

int hipModuleGetFunction(const void **function, const char *module, const char *wanted) {
    return (*function = strstr(module, wanted)) == NULL;
}

struct launch {
    const char *bytes;
    uint64_t length, first_block, chunk_size, *chunk_digests, *block_digests;
    uint64_t chunks;
};

static void run(void *data) {
    const struct launch *launch = data;
    for (uint64_t at = 0; at < launch->length && at < launch->chunks * launch->chunk_size;
         at += DIGEST_BLOCK) {
        uint64_t left = launch->length - at, chunk = at / launch->chunk_size;
        uint64_t digest = digest_bytes(launch->bytes + at, left < DIGEST_BLOCK ? left : DIGEST_BLOCK,
                                       launch->first_block * DIGEST_BLOCK + at);
        if (launch->block_digests)
            launch->block_digests[at / DIGEST_BLOCK] = digest;
        if (launch->chunk_digests)
            launch->chunk_digests[chunk] =
                digest + (at % launch->chunk_size ? launch->chunk_digests[chunk] : 0);
    }
}

int hipModuleLaunchKernel(void *function, unsigned chunks, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, hipStream_t stream, void **arguments) {
    if (function && strncmp(function, name, strlen(name)) != 0)
        return stand_in_launch_reading(function, chunks, stream, arguments);
    struct launch *launch = malloc(sizeof *launch);
    for (int i = 0; i < 6; i++)
        memcpy((uint64_t *)launch + i, arguments[i], sizeof(uint64_t));
    launch->bytes = standInView(launch->bytes);
    launch->chunks = function ? chunks : 0;
    return standInLaunch(stream, run, free, launch);
}
