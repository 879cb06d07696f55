/* A copy loop that returns false after a fault, with the help of a signal handler. As in the kernel's
 * copy_from_user, a table gives the address at which to resume for each load. Any thread may call these. */
#ifndef VERBATIM_RECOVERABLE_COPY_H
#define VERBATIM_RECOVERABLE_COPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `count` runs of `length` bytes, whose starts are `stride` bytes apart. */
struct runs {
    uintptr_t start;
    int64_t length, stride, count;
};

/* Copies the runs one after the other. Returns false after a fault, and always on a processor other than
 * x86-64 and arm64. No aligned word is torn. */
bool recoverable_copy(void *to, const struct runs *list, size_t count);
bool recoverable_copy_run(void *to, uintptr_t from, size_t length);

/* Reads one byte and discards it. Returns false after a fault. */
bool recoverable_copy_probe(uintptr_t address);

/* For a handler of SIGSEGV and SIGBUS. If the fault is the copy's, it changes the interrupted context so that
 * the copy fails, and returns true. */
bool recoverable_copy_recover(void *context);

/* For the same handler: makes the interrupted thread call a function, which must not return. */
void recoverable_copy_divert(void *context, void (*function)(void));

#endif
