/* The files of a replay. They lie beside the plan, whatever the job's were called. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "interpreter.h"

static const char *file_name(int number) { return plan_path("%d.file", number); }

/* Leaves a file of so many zeros, or none if the size is negative. */
static void reset_file(int number, int64_t size) {
    if (own_rank != 0)
        return;
    unlink(file_name(number));
    if (size < 0)
        return;
    int file = open(file_name(number), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, size) != 0 || close(file) != 0)
        fail("cannot make a file of %lld bytes in the scratch folder: %s", (long long)size, strerror(errno));
}

const struct helper file_helpers[] = {HELPER(file_name), HELPER(reset_file), {0}};
