/* A layer that makes a healthy OpenSHMEM misbehave in the way that FAULTY names. ../../README.md lists the
 * faults. It wraps some of the calls on ints, longs and bytes, and only one thread may communicate. */
#ifndef FAULTY_SHMEM_H
#define FAULTY_SHMEM_H

#include "../fault.h"

#include <pshmem.h>

/* delays.c */

struct access {
    bool is_get;
    void *to;
    const void *from;
    size_t size;
    int pe;
};

/* Takes a put or a nonblocking get over if the fault is one that delays it. */
bool delay(struct access access);

#endif
