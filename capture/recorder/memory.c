#include "memory.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "../digest.h"
#include "device/device.h"
#include "fault_handler.h"
#include "module.h"
#include "safe_copy.h"

enum { REMEMBERED_PAGE_BITS = 10, PAGES_PER_PROBE = 1024 };

struct range {
    uintptr_t start, end;
};

static bool holds(struct range range, uintptr_t start, size_t length) {
    return start >= range.start && start < range.end && length <= range.end - start;
}

static struct range whole_stack(void) {
    static __thread __attribute__((tls_model("initial-exec"))) struct range stack;
    pthread_attr_t attributes;
    if (!stack.end && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        void *base;
        size_t size;
        pthread_attr_getstack(&attributes, &base, &size);
        pthread_attr_destroy(&attributes);
        stack = (struct range){(uintptr_t)base, (uintptr_t)base + size};
    }
    return stack;
}

NOINLINE bool memory_is_below_frame(uintptr_t address, const void *frame) {
    struct range stack = whole_stack();
    /* An unlimited stack is reported to reach down to the heap, which may have grown since. So only 64 MiB
     * count. */
    return holds(stack, (uintptr_t)frame, 1) && address < (uintptr_t)frame && address >= stack.start &&
           (uintptr_t)frame - address < 64 << 20;
}

static struct range stack_range(void) {
    struct range stack = whole_stack();
    /* Only the part in use is sure to be mapped, and a coroutine's stack is not this one. */
    uintptr_t top = (uintptr_t)__builtin_frame_address(0);
    return holds(stack, top, 1) ? (struct range){top, stack.end} : (struct range){0, 0};
}

static struct range executable_range(void) {
    static struct range executable;
    static struct module module;
    if (!executable.end)
        executable = module_find(getauxval(AT_PHDR), &module) ? (struct range){module.start, module.end}
                                                              : (struct range){1, 1};
    return executable;
}

static uintptr_t heap_start;

__attribute__((constructor)) static void note_heap_start(void) { heap_start = (uintptr_t)sbrk(0); }

bool memory_is_stack(const void *address) { return holds(stack_range(), (uintptr_t)address, 8); }

bool memory_is_static(uintptr_t address) { return holds(executable_range(), address, 1); }

static bool is_plain(uintptr_t start, size_t length) {
    extern void *__curbrk;
    return holds((struct range){heap_start, (uintptr_t)__curbrk}, start, length) ||
           holds(stack_range(), start, length) || holds(executable_range(), start, length);
}

NOINLINE bool memory_is_plain(uintptr_t address) { return is_plain(address, 1); }

/* A cache of the pages that have been probed, since one step reads a small buffer and its guard bytes
 * several times. */
static struct probed {
    uintptr_t last_byte; /* of a page */
    uint64_t step;
} recent[1 << REMEMBERED_PAGE_BITS];

/* The address is hashed, because arrays often lie a power of two apart. */
static struct probed *slot_of(uintptr_t page) {
    return &recent[page * DIGEST_GOLDEN >> (64 - REMEMBERED_PAGE_BITS)];
}

/* For TRUST_IN_USE, any earlier probe will do, since it only has to rule out a plainly invalid argument.
 * Otherwise the probe must be from this step. */
static bool was_probed(uintptr_t page, enum trust trust) {
    return slot_of(page)->last_byte == page + MEMORY_PAGE - 1 &&
           (trust == TRUST_IN_USE || slot_of(page)->step == recorder.steps);
}

/* Checks that the pages from `first` to `last` are mapped, by a safe copy of one byte of each. */
NOINLINE static bool probe(uintptr_t first, uintptr_t last, enum trust trust) {
    static char bytes[PAGES_PER_PROBE];
    size_t count = (last - first) / MEMORY_PAGE + 1;
    bool is_known_mapped = trust == TRUST_IN_USE && is_plain(first, last + 1 - first);
    for (size_t done = 0; !is_known_mapped && done < count; done += PAGES_PER_PROBE) {
        struct runs pages = {first + done * MEMORY_PAGE, 1, MEMORY_PAGE, MIN(count - done, PAGES_PER_PROBE)};
        if (!safe_gather(bytes, &pages, 1))
            return false;
    }
    uint64_t step = is_known_mapped ? 0 : recorder.steps;
    *slot_of(first) = (struct probed){first + MEMORY_PAGE - 1, step};
    *slot_of(last) = (struct probed){last + MEMORY_PAGE - 1, step};
    return true;
}

NOINLINE static bool probe_range(uintptr_t start, size_t length, enum trust trust) {
    if (length == 0 || trust == TRUST_CHECKED)
        return true;
    if (trust == TRUST_NONE || start < MEMORY_PAGE || start + length < start)
        return false;
    uintptr_t first = start & -MEMORY_PAGE, last = (start + length - 1) & -MEMORY_PAGE;
    return (last == first + MEMORY_PAGE && was_probed(first, trust) && was_probed(last, trust)) ||
           probe(first, last, trust);
}

bool memory_readable(uintptr_t start, size_t length, enum trust trust) {
    uintptr_t page = start & -MEMORY_PAGE;
    if (length > MEMORY_PAGE - (start - page) || trust >= TRUST_NONE)
        return probe_range(start, length, trust);
    if (was_probed(page, trust))
        return true;
    /* The page was probed in an earlier step, so it is probably still mapped and the quick probe will do. */
    if (!was_probed(page, TRUST_IN_USE) || length == 0 || !fault_handler_probe(page))
        return probe_range(start, length, trust);
    slot_of(page)->step = recorder.steps;
    return true;
}

const void *memory_view_on_host(uintptr_t start, size_t length, enum trust trust) {
    static _Alignas(MEMORY_PAGE) char pages[MEMORY_PAGE + MEMORY_LONGEST_COPY];
    if (trust == TRUST_CHECKED)
        return (const void *)start;
    if (trust != TRUST_NONE)
        return memory_readable(start, length, trust) ? (const void *)start : NULL;
    char *copy = pages + start % MEMORY_PAGE;
    return length <= MEMORY_LONGEST_COPY && safe_copy(copy, start, length) == length ? copy : NULL;
}

const void *memory_view(uintptr_t start, size_t length, enum trust trust) {
    if (length == 0)
        return (const void *)start;
    return trust != TRUST_CHECKED && device_holds(start) ? device_view(start, length)
                                                         : memory_view_on_host(start, length, trust);
}

bool memory_copy(void *to, uintptr_t from, size_t length) {
    const void *bytes = memory_view(from, length, TRUST_IN_USE);
    if (bytes)
        memcpy(to, bytes, length);
    return bytes;
}

bool memory_touched_pages(uintptr_t start, size_t length, unsigned char *pages) {
    struct sysinfo system;
    /* A page that was swapped out is not resident either. */
    return getpagesize() == MEMORY_PAGE &&
           mincore((void *)(start & -MEMORY_PAGE), length + start % MEMORY_PAGE, pages) == 0 &&
           sysinfo(&system) == 0 && system.freeswap == system.totalswap;
}

bool memory_is_anonymous(uintptr_t start, uintptr_t end) {
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return false;
    uintptr_t low, high, inode;
    while (start < end && fscanf(maps, "%lx-%lx %*s %*s %*s %lu%*[^\n]", &low, &high, &inode) == 3)
        if (low <= start && start < high && inode == 0)
            start = high;
    fclose(maps);
    return start >= end;
}
