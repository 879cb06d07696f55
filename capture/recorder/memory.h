/* Reads the program's memory without ever faulting. A window may have a guard page, a receive may state more
 * room than it has, another thread may unmap either at any time, and an address may be a GPU's. */
#ifndef VERBATIM_MEMORY_H
#define VERBATIM_MEMORY_H

#include "recorder.h"

enum { MEMORY_LINE = 64, MEMORY_PAGE = 4096, MEMORY_LONGEST_COPY = 64 << 10 };

/* A call to the C library would take longer than these few words do. */
static inline bool memory_is_same_line(const void *first, const void *second) {
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1)));
    const pair *a = first, *b = second;
    pair difference = (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]);
    return (difference[0] | difference[1]) == 0;
}

/* How far the library's own access vouches for ours. */
enum trust {
    /* The library is about to access it in this call, or just has. It is read in place, unless the argument
     * is plainly invalid. */
    TRUST_IN_USE,
    /* The library may write it in any call, so no correct program unmaps it. It is read in place once every
     * page has been probed. */
    TRUST_PENDING,
    /* The program may do as it likes with it. It is read only through a safe copy. */
    TRUST_NONE,
    /* It is the host's, and fault_handler_read is watching over it. */
    TRUST_GUARDED,
};

/* Whether the host can read it in place, which with TRUST_NONE it never can. */
bool memory_readable(uintptr_t start, size_t length, enum trust trust);

/* Where the host can read memory of any kind, or NULL. A copy lasts until the next read, and one of host
 * memory has at most MEMORY_LONGEST_COPY bytes. */
const void *memory_view(uintptr_t start, size_t length, enum trust trust);

/* The same for memory that is known not to be a GPU's. */
const void *memory_view_on_host(uintptr_t start, size_t length, enum trust trust);

/* Copies a few bytes that the library is about to read, or just has, out of memory of any kind. */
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
