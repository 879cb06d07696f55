#define _GNU_SOURCE
#include "inject.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WORD = 8, LONGEST = 1 << 20 };

static struct {
    bool is_armed;
    enum number type;
    unsigned place;
} next;

static struct {
    unsigned char *destination;
    size_t size;
} reading;

/* What the last write sent, or what a destination held. */
static unsigned char earlier[LONGEST];

static bool fault_is(const char *name) { return strcmp(getenv("FAULT") ?: "", name) == 0; }

void inject_next(enum number type, unsigned place) { next = (typeof(next)){true, type, place}; }

static void damage_element(unsigned char *bytes, size_t size) {
    size_t width = number_size(next.type);
    void *element = bytes + next.place % (size / width) * width;
    if (fault_is("high-bit"))
        ((unsigned char *)element)[width - 1] ^= 0x20;
    else if (fault_is("low-bit"))
        ((unsigned char *)element)[0] ^= 1;
    else if (fault_is("one-element") && next.type == DOUBLES)
        *(double *)element += 3;
    else if (fault_is("one-element") && next.type == FLOATS)
        *(float *)element += 3;
    else if (fault_is("one-element"))
        *(int *)element += 3;
}

static size_t without_tail(size_t size) { return size * 3 / 4 / WORD * WORD; }

struct write inject_into_write(const void *source, size_t size) {
    static unsigned char damaged[LONGEST + WORD];
    struct write write = {source, size, 0, 1};
    if (!next.is_armed) {
        memcpy(earlier, source, size);
        return write;
    }
    next.is_armed = false;
    write.source = memcpy(damaged, fault_is("stale") ? earlier : source, size);
    damage_element(damaged, size);
    memset(damaged + size, 0x41, WORD);
    write.size = fault_is("lost-tail") ? without_tail(size) : fault_is("stray") ? size + WORD : size;
    write.shift = fault_is("shift") ? WORD : 0;
    write.times = fault_is("dropped") ? 0 : fault_is("doubled") ? 2 : 1;
    return write;
}

void inject_before_read(void *destination, size_t size) {
    if (!next.is_armed)
        return;
    next.is_armed = false;
    reading = (typeof(reading)){destination, size};
    memcpy(earlier, destination, size);
}

void inject_after_read(void) {
    unsigned char *bytes = reading.destination;
    size_t size = reading.size, kept = fault_is("stale")       ? 0
                                       : fault_is("lost-tail") ? without_tail(size)
                                                               : size;
    if (!bytes)
        return;
    reading.destination = NULL;
    damage_element(bytes, size);
    memcpy(bytes + kept, earlier + kept, size - kept);
    if (fault_is("shift"))
        memmove(bytes + WORD, bytes, size - WORD);
    if (fault_is("stray"))
        memset(bytes + size, 0x41, WORD);
}

static bool is_in_recorder(const void *code) {
    Dl_info module;
    return dladdr(code, &module) && strstr(module.dli_fname, "libverbatim");
}

/* With $TWO_HOSTS, the recorder alone reads another boot id in each process. UCX would refuse such peers. */
int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    if (!strstr(path, "/boot_id") || !getenv("TWO_HOSTS") || !is_in_recorder(__builtin_return_address(0)))
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    int file = memfd_create("boot_id", MFD_CLOEXEC);
    dprintf(file, "boot-of-%d\n", getpid());
    lseek(file, 0, SEEK_SET);
    return file;
}
