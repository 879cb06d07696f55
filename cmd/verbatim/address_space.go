package main

/*
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>

// "record" runs under the job's "ulimit -v", of which the Go runtime reserves most. The C library would
// add 72 MiB for each thread, so this runs before the first one starts.
__attribute__((constructor)) static void spare_address_space(void) {
    pthread_attr_t attributes;
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}
*/
import "C"
