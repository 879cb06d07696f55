/* Prints, for each size, the bytes a second of the recorder's digest and of memcpy, and the digest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../../capture/digest.h"

enum { ROUNDS = 15 };

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void measure(size_t size) {
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    unsigned char *from = malloc(size), *to = malloc(size);
    for (size_t i = 0; i < size; i++)
        from[i] = to[i] = i * i >> 3;
    size_t repeats = size < 1 << 20 ? 1 : (32 << 20) / size + 1;
    double digesting = 1e9, copying = 1e9;
    uint64_t digest = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds();
        for (size_t i = 0; i < repeats; i++)
            digest = digest_bytes(from, size, 0);
        double middle = seconds();
        for (size_t i = 0; i < repeats; i++)
            copy(to, from, size);
        double end = seconds();
        digesting = middle - start < digesting ? middle - start : digesting;
        copying = end - middle < copying ? end - middle : copying;
    }
    printf("SPEEDS %zu %.0f %.0f %lu\n", size, repeats * size / digesting, repeats * size / copying, digest);
    free(from);
    free(to);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        measure(atol(argv[i]));
}
