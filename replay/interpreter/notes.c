/* Ranks leave each other notes in the plan's folder, so that the library carries nothing that it
 * did not carry in the job. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "interpreter.h"
#include "memory.h"

enum { LONGEST_NOTE = 1 << 20 };

void notes_share(int64_t key, const void *bytes, size_t length) {
    char partial[PATH_MAX + 64];
    strcpy(partial, plan_path("%d.sharing", own_rank));
    FILE *file = fopen(partial, "w");
    if (!file || fwrite(bytes, length, 1, file) != 1 || fclose(file) != 0 ||
        rename(partial, plan_path("%d.%lld.shared", own_rank, (long long)key)) != 0)
        fail("cannot write %s", partial);
}

const void *notes_learn(int rank, int64_t key) {
    static char *bytes;
    bytes = bytes ? bytes : memory_allocate(KIND_HOST, LONGEST_NOTE, 0);
    int file;
    while ((file = open(plan_path("%d.%lld.shared", rank, (long long)key), O_RDONLY)) < 0)
        if (!ucp_progress())
            usleep(50);
    if (read(file, bytes, LONGEST_NOTE) <= 0)
        fail("cannot read the note of rank %d", rank);
    close(file);
    ucp_progress();
    return bytes;
}
