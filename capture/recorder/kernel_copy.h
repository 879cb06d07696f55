/* Has the kernel copy the program's memory. Where a load would raise a signal, the copy just ends. */
#ifndef VERBATIM_KERNEL_COPY_H
#define VERBATIM_KERNEL_COPY_H

#include <sys/uio.h>

#include "recorder.h"

enum { KERNEL_COPY_RUNS = 1024 }; /* the most that Linux takes at once */

/* Call it once in each process, a forked child too, before any copy. */
void kernel_copy_start(void);

/* Copies runs of memory one after the other, and returns how many bytes came before the first that cannot be
 * read. */
size_t kernel_gather(void *to, const struct iovec *runs, size_t count);

/* The same for one run. So that a word which a peer is updating is not torn, give `to` the alignment of
 * `from`. */
static inline size_t kernel_copy(void *to, uintptr_t from, size_t length) {
    return kernel_gather(to, &(struct iovec){(void *)from, length}, 1);
}

#endif
