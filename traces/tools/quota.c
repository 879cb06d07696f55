/* Preloaded, it injects a quota of QUOTA bytes on the files in the folder QUOTA_FOLDER. It stands in for that of a
 * file system which tells of its quota only by EDQUOT. */
#define _GNU_SOURCE
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long used;

static int add(const char *path, const struct stat *file, int kind) {
    (void)path;
    used += kind == FTW_F ? file->st_size : 0;
    return 0;
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    char link[64], path[PATH_MAX] = "";
    const char *folder = getenv("QUOTA_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0 && strncmp(path, folder, strlen(folder)) == 0) {
        used = 0;
        ftw(folder, add, 8);
        if (used + (long)length > atol(getenv("QUOTA"))) {
            errno = EDQUOT;
            return -1;
        }
    }
    return syscall(SYS_pwrite64, file, bytes, length, offset);
}
