/* Reads the program's memory without crashing the job. A window may have a guard page, a receive may state
 * a larger count than its buffer has, another thread may unmap either at any time, and an address may be a
 * GPU's. */
#ifndef VERBATIM_MEMORY_H
#define VERBATIM_MEMORY_H

#include "recorder.h"

enum { MEMORY_LINE = 64, MEMORY_PAGE = 4096, MEMORY_LONGEST_COPY = 64 << 10 };

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(1)));

/* These copy and compare MEMORY_LINE bytes, faster than memcpy and memcmp would. */
static inline void memory_copy_line(void *to, const void *from) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++)
        ((word_pair *)to)[i] = ((const word_pair *)from)[i];
}

static inline bool memory_is_same_line(const void *first, const void *second) {
    const word_pair *a = first, *b = second;
    word_pair difference = (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]);
    return (difference[0] | difference[1]) == 0;
}

/* How sure the recorder is that some memory is mapped, which decides how it is read. */
enum trust {
    /* The library is about to access the memory in this call, or just has. It is read in place, unless the
     * argument is plainly invalid. */
    TRUST_IN_USE,
    /* The library may write the memory in any call, so no correct program unmaps it. It is read in place
     * once every page has been probed. */
    TRUST_PENDING,
    /* The program may free the memory at any time. It is read only through a safe copy. */
    TRUST_NONE,
    /* It is host memory that the caller has found readable in this step, or reads under fault_handler_read.
     * It is read in place without a check. */
    TRUST_CHECKED,
};

/* Whether the host can read a range in place. With TRUST_NONE it never can. */
bool memory_readable(uintptr_t start, size_t length, enum trust trust);

/* Returns a pointer through which the host can read memory of any kind, or NULL. It may point to a copy,
 * which lasts until the next read. A copy of host memory has at most MEMORY_LONGEST_COPY bytes. */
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

/* Whether the address is on the main heap, on this stack or among the executable's variables, and so not a
 * GPU's. */
bool memory_is_plain(uintptr_t address);

/* Whether the address is in the calling thread's stack. */
bool memory_is_stack(const void *address);

/* Whether the address is in that stack but below `frame`: in a frame that has returned, or in the
 * recorder's. */
bool memory_is_below_frame(uintptr_t address, const void *frame);

/* Whether the address is among the executable's variables. */
bool memory_is_static(uintptr_t address);

#endif
