/* Carries messages between the processes of a check, by the launcher's own MPI. It is a process of its
 * own because an MPI's signal handlers and memory hooks do not mix with the Go runtime.
 *
 * It first writes its rank and the number of ranks. Then it reads a length for each rank and the
 * messages, and writes those that the ranks have for this one in the same way, until its input ends. */
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

struct messages {
    int *lengths, *offsets;
    char *bytes;
    size_t size, capacity;
};

static void *resize(void *memory, size_t size) {
    memory = realloc(memory, size + 1);
    if (!memory)
        fail("out of memory");
    return memory;
}

static struct messages messages_for(int ranks) {
    return (struct messages){.lengths = resize(NULL, ranks * sizeof(int)),
                             .offsets = resize(NULL, ranks * sizeof(int))};
}

static void make_room(struct messages *messages, int ranks) {
    messages->size = 0;
    for (int rank = 0; rank < ranks; rank++) {
        messages->offsets[rank] = messages->size;
        messages->size += (unsigned)messages->lengths[rank];
        if (messages->size > INT_MAX)
            fail("the processes of this check have more than 2 GiB to exchange at once");
    }
    /* Memory that was given back would have to be faulted in again. */
    if (messages->size >= messages->capacity)
        messages->bytes = resize(messages->bytes, messages->capacity = messages->size + messages->size / 2);
}

static pid_t parent;

/* A rank may wait for long, and must leave the core to those that work. */
static void await(word *request, long eager_polls) {
    enum { SHORTEST_SLEEP_US = 50, LONGEST_SLEEP_US = 10000 };
    long slept = 0;
    for (long polls = 0;; polls++) {
        int done;
        MPI(Test, (word)request, (word)&done, abi.status_ignore);
        if (done)
            return;
        if (polls < eager_polls)
            continue;
        if (getppid() != parent)
            _exit(2);
        long sleep = MIN(SHORTEST_SLEEP_US + slept / 4, LONGEST_SLEEP_US);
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
    /* The others may still be at work in the first call. In the second, polling moves the data. */
    enum { POLLS_FOR_OTHERS = 4, POLLS_FOR_DATA = 40 };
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
    await(&request, POLLS_FOR_OTHERS);
    for (int rank = 0; rank < ranks; rank++) {
        in->lengths[rank] = got[rank].length;
        has_long |= got[rank].sender_has_long;
    }
    make_room(in, ranks);
    if (has_long) {
        MPI(Ialltoallv, (word)out->bytes, (word)out->lengths, (word)out->offsets, byte, (word)in->bytes,
            (word)in->lengths, (word)in->offsets, byte, world, (word)&request);
        await(&request, POLLS_FOR_DATA);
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
    if (count > 1)
        library_open(arguments[1]);
    library_load_mpi(getenv("PMIX_RANK"));
    MPI(Init, 0, 0);
    word world = abi_predefined("MPI_COMM_WORLD");
    int place[2];
    MPI(Comm_rank, world, (word)&place[0]);
    MPI(Comm_size, world, (word)&place[1]);
    fwrite(place, sizeof place, 1, output);

    int ranks = place[1];
    struct messages out = messages_for(ranks), in = messages_for(ranks);
    while (fflush(output) == 0 && fread(out.lengths, ranks * sizeof(int), 1, input) == 1) {
        make_room(&out, ranks);
        if (fread(out.bytes, 1, out.size, input) != out.size)
            fail("a process of this check ended early");
        exchange(&out, &in, ranks);
        fwrite(in.lengths, sizeof(int), ranks, output);
        fwrite(in.bytes, 1, in.size, output);
    }
    MPI(Finalize, 0);
    return 0;
}
