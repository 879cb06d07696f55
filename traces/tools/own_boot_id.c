/* Shows the recorder, and nothing else, a boot id of each process's own, as if each ran on another node. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = va_arg(arguments, int);
    va_end(arguments);
    Dl_info caller;
    if (strcmp(path, "/proc/sys/kernel/random/boot_id") == 0 &&
        dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libverbatim"))
        path = "/proc/sys/kernel/random/uuid";
    return openat(AT_FDCWD, path, flags, mode);
}
