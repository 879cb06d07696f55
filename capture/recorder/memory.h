/* Tells whether memory can be read, without reading it: a buffer may have been freed, may be
 * shorter than its count says, or may be on a device. */
#ifndef VERBATIM_MEMORY_H
#define VERBATIM_MEMORY_H

#include "recorder.h"

enum { MEMORY_PAGE = 4096 };

enum trust {
    TRUST_IN_USE,  /* the library is about to access it, or just has */
    TRUST_EARLIER, /* it was valid once */
    TRUST_NONE,    /* nothing says that all of it ever was */
};

/* By the host. */
bool memory_readable(uintptr_t start, size_t length, enum trust trust);

/* Where the host can read memory of any kind, or NULL. A copy of a GPU's lasts until the next read. */
const void *memory_view(uintptr_t start, size_t length, enum trust trust);

/* Copies a few bytes out of memory of any kind. Returns false if they cannot be read. */
bool memory_copy(void *to, uintptr_t from, size_t length);

/* Whether no file backs any of a range, so that its untouched pages hold zeros. */
bool memory_is_anonymous(uintptr_t start, uintptr_t end);

/* Sets a byte for each page of a range, whose low bit is clear if nobody has ever touched the page.
 * Returns false if that cannot be told. */
bool memory_touched_pages(uintptr_t start, size_t length, unsigned char *pages);

/* Whether it is on the main heap, on this stack or among the executable's variables, and so no GPU's. */
bool memory_is_plain(uintptr_t address);

/* Whether the address is in the calling thread's stack. */
bool memory_is_stack(const void *address);

/* Whether it is in that stack, but below a frame: in one that has returned, or in ours. */
bool memory_is_below_frame(uintptr_t address, const void *frame);

/* Whether the address is among the executable's variables. */
bool memory_is_static(uintptr_t address);

#endif
