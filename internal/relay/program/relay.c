/* Carries messages between the processes of a check, by the launcher's own MPI. It is a process of its
 * own because an MPI's signal handlers and memory hooks do not mix with the Go runtime.
 *
 * Usage: verbatim-relay OUTBOX INBOX [LIBRARY]. The boxes are descriptors of files in memory.
 *
 * It first writes its rank and the number of ranks. Then, until its input ends, it reads the length of a
 * message for each rank, exchanges the outbox's messages into the inbox, and writes their lengths. */
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "abi/abi.h"
#include "fail.h"
#include "library.h"

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("verbatim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    _exit(2);
}

#define MPI(name, ...) (ABI_CALL(name, __VA_ARGS__) == 0 ? (void)0 : fail("MPI_" #name " failed"))

/* One message for each rank, back to back in a mapped file. */
struct messages {
    int *lengths, *offsets;
    int file;
    char *bytes;
    size_t mapped;
};

static void *resize(void *memory, size_t size) {
    memory = realloc(memory, size + 1);
    if (!memory)
        fail("out of memory");
    return memory;
}

static struct messages messages_for(int ranks, const char *file) {
    return (struct messages){.lengths = resize(NULL, ranks * sizeof(int)),
                             .offsets = resize(NULL, ranks * sizeof(int)),
                             .file = atoi(file)};
}

static void make_room(struct messages *messages, int ranks) {
    size_t size = 0;
    for (int rank = 0; rank < ranks; rank++) {
        messages->offsets[rank] = size;
        size += (unsigned)messages->lengths[rank];
        if (size > INT_MAX)
            fail("the processes of this check have more than 2 GiB to exchange at once");
    }
    if (size <= messages->mapped)
        return;
    if (messages->bytes)
        munmap(messages->bytes, messages->mapped);
    messages->mapped = size + size / 2;
    messages->bytes = mmap(NULL, messages->mapped, PROT_READ | PROT_WRITE, MAP_SHARED, messages->file, 0);
    if (messages->bytes == MAP_FAILED || ftruncate(messages->file, messages->mapped) != 0)
        fail("the relay has no memory for %zu bytes of messages: %m", size);
}

static pid_t parent;

enum { SHORTEST_SLEEP_US = 50, LONGEST_SLEEP_US = 10000 };

/* Sleeps between bursts of polls, to leave the core to those that work. */
static void await(word *request, int polls_in_burst, long longest_sleep) {
    for (long slept = 0;;) {
        for (int polls = 0; polls < polls_in_burst; polls++) {
            int done;
            MPI(Test, (word)request, (word)&done, abi.status_ignore);
            if (done)
                return;
        }
        if (getppid() != parent)
            _exit(2);
        long sleep = MIN(SHORTEST_SLEEP_US + slept / 4, longest_sleep);
        usleep(sleep);
        slept += sleep;
    }
}

/* What goes to each rank first. Most exchanges have only short messages, and need no more. */
struct envelope {
    int length;
    bool sender_has_long;
    char bytes[123];
};

static void exchange(const struct messages *out, struct messages *in, int ranks) {
    /* The others may be at work for long before the first call. In the second all are present, and some
     * transports move only one fragment for each poll of both ends, so long sleeps would stall it. */
    enum { POLLS_FOR_OTHERS = 2, POLLS_FOR_DATA = 40 };
    static struct envelope *sent, *got;
    sent = resize(sent, ranks * sizeof *sent);
    got = resize(got, ranks * sizeof *got);
    bool has_long = false;
    for (int rank = 0; rank < ranks; rank++)
        has_long |= (size_t)out->lengths[rank] > sizeof sent->bytes;
    for (int rank = 0; rank < ranks; rank++) {
        sent[rank] = (struct envelope){.length = out->lengths[rank], .sender_has_long = has_long};
        if (!has_long)
            memcpy(sent[rank].bytes, out->bytes + out->offsets[rank], out->lengths[rank]);
    }
    word world = abi_predefined("MPI_COMM_WORLD"), byte = abi_predefined("MPI_BYTE"), request = 0;
    MPI(Ialltoall, (word)sent, sizeof *sent, byte, (word)got, sizeof *got, byte, world, (word)&request);
    await(&request, POLLS_FOR_OTHERS, LONGEST_SLEEP_US);
    for (int rank = 0; rank < ranks; rank++) {
        in->lengths[rank] = got[rank].length;
        has_long |= got[rank].sender_has_long;
    }
    make_room(in, ranks);
    if (has_long) {
        MPI(Ialltoallv, (word)out->bytes, (word)out->lengths, (word)out->offsets, byte, (word)in->bytes,
            (word)in->lengths, (word)in->offsets, byte, world, (word)&request);
        await(&request, POLLS_FOR_DATA, SHORTEST_SLEEP_US);
        return;
    }
    for (int rank = 0; rank < ranks; rank++)
        memcpy(in->bytes + in->offsets[rank], got[rank].bytes,
               MIN((size_t)got[rank].length, sizeof got->bytes));
}

int main(int count, char **arguments) {
    parent = getppid();
    /* What the library prints must not be taken for a message. */
    FILE *input = stdin, *output = fdopen(dup(STDOUT_FILENO), "w");
    if (!output || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        fail("the relay has no output");
    /* A batch system signals every process, and followers then need each other for their report. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    if (count < 3)
        fail("the relay is started by verbatim check");
    if (count > 3)
        library_open(arguments[3]);
    library_load_mpi(getenv("PMIX_RANK"));
    MPI(Init, 0, 0);
    word world = abi_predefined("MPI_COMM_WORLD");
    int place[2];
    MPI(Comm_rank, world, (word)&place[0]);
    MPI(Comm_size, world, (word)&place[1]);
    fwrite(place, sizeof place, 1, output);

    int ranks = place[1];
    struct messages out = messages_for(ranks, arguments[1]), in = messages_for(ranks, arguments[2]);
    while (fflush(output) == 0 && fread(out.lengths, ranks * sizeof(int), 1, input) == 1) {
        make_room(&out, ranks);
        exchange(&out, &in, ranks);
        fwrite(in.lengths, sizeof(int), ranks, output);
    }
    MPI(Finalize, 0);
    return 0;
}
