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
    int *slice_lengths, *slice_offsets;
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
                             .slice_lengths = resize(NULL, ranks * sizeof(int)),
                             .slice_offsets = resize(NULL, ranks * sizeof(int)),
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

/* Sleeps between bursts of polls, to leave the core to those that work. */
static void await(word *request, int polls_in_burst, long longest_sleep_us) {
    enum { SHORTEST_SLEEP_US = 50 };
    for (long slept = 0;;) {
        for (int polls = 0; polls < polls_in_burst; polls++) {
            int done;
            MPI(Test, (word)request, (word)&done, abi.status_ignore);
            if (done)
                return;
        }
        if (getppid() != parent)
            _exit(2);
        long sleep = MIN(SHORTEST_SLEEP_US + slept / 4, longest_sleep_us);
        usleep(sleep);
        slept += sleep;
    }
}

/* Messages go in slices, because Open MPI 4.1 hangs on one of 3 MiB between ranks that share a node but
 * cannot read each other's memory, as in separate containers. */
enum { SLICE = 256 << 10 };

static void select_slice(struct messages *messages, int ranks, long start) {
    for (int rank = 0; rank < ranks; rank++) {
        int skipped = MIN(start, messages->lengths[rank]);
        messages->slice_offsets[rank] = messages->offsets[rank] + skipped;
        messages->slice_lengths[rank] = MIN(messages->lengths[rank] - skipped, SLICE);
    }
}

static void exchange_slice(struct messages *out, struct messages *in, int ranks, long start) {
    /* All ranks are present by now, and some transports move only one fragment for each poll. */
    enum { POLLS = 40, LONGEST_SLEEP_US = 400 };
    select_slice(out, ranks, start);
    select_slice(in, ranks, start);
    word world = abi_predefined("MPI_COMM_WORLD"), byte = abi_predefined("MPI_BYTE"), request = 0;
    MPI(Ialltoallv, (word)out->bytes, (word)out->slice_lengths, (word)out->slice_offsets, byte,
        (word)in->bytes, (word)in->slice_lengths, (word)in->slice_offsets, byte, world, (word)&request);
    await(&request, POLLS, LONGEST_SLEEP_US);
}

/* What goes to each rank first. Most exchanges have only short messages, and need no more. */
struct envelope {
    int length, longest_of_sender;
    char bytes[120];
};

static void exchange(struct messages *out, struct messages *in, int ranks) {
    /* The other ranks may be at work for long. */
    enum { POLLS = 2, LONGEST_SLEEP_US = 10000 };
    static struct envelope *sent, *got;
    sent = resize(sent, ranks * sizeof *sent);
    got = resize(got, ranks * sizeof *got);
    int longest = 0, room = sizeof sent->bytes;
    for (int rank = 0; rank < ranks; rank++)
        longest = MAX(longest, out->lengths[rank]);
    for (int rank = 0; rank < ranks; rank++) {
        sent[rank] = (struct envelope){.length = out->lengths[rank], .longest_of_sender = longest};
        if (longest <= room)
            memcpy(sent[rank].bytes, out->bytes + out->offsets[rank], out->lengths[rank]);
    }
    word world = abi_predefined("MPI_COMM_WORLD"), byte = abi_predefined("MPI_BYTE"), request = 0;
    MPI(Ialltoall, (word)sent, sizeof *sent, byte, (word)got, sizeof *got, byte, world, (word)&request);
    await(&request, POLLS, LONGEST_SLEEP_US);
    for (int rank = 0; rank < ranks; rank++) {
        in->lengths[rank] = got[rank].length;
        longest = MAX(longest, got[rank].longest_of_sender);
    }
    make_room(in, ranks);
    if (longest > room) {
        for (long start = 0; start < longest; start += SLICE)
            exchange_slice(out, in, ranks, start);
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
