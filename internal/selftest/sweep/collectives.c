#include "sweep.h"

enum form { BLOCKING, NONBLOCKING, PERSISTENT };

struct buffers {
    struct memory memory;
    char *source, *result;
    int64_t size;
};

static void refill(const struct buffers *b) {
    fill(b->memory, b->source, b->size);
    fill(b->memory, b->result, b->size);
}

/* A persistent call must send what the source holds at its start, not what it held at its init. */
#define COLLECTIVE(name, nonblocking, ...)                                                                   \
    do {                                                                                                     \
        word request = 0;                                                                                    \
        refill(b);                                                                                           \
        if (form == BLOCKING) {                                                                              \
            MPI(name, __VA_ARGS__);                                                                          \
        } else if (form == NONBLOCKING) {                                                                    \
            MPI(nonblocking, __VA_ARGS__, &request);                                                         \
            MPI(Wait, &request, abi.status_ignore);                                                          \
        } else if (library_function("MPI_" #name "_init")) {                                                 \
            MPI(name##_init, __VA_ARGS__, HANDLE(INFO_NULL), &request);                                      \
            fill(b->memory, b->source, b->size);                                                             \
            MPI(Start, &request);                                                                            \
            MPI(Wait, &request, abi.status_ignore);                                                          \
            MPI(Request_free, &request);                                                                     \
        }                                                                                                    \
    } while (0)

static void move_in_form(enum form form, const struct buffers *b, int count, word ring) {
    word type = HANDLE(INT);
    char *from = b->source, *to = b->result;
    COLLECTIVE(Bcast, Ibcast, to, count, type, ranks - 1, world);
    COLLECTIVE(Gather, Igather, from, count, type, to, count, type, 0, world);
    COLLECTIVE(Scatter, Iscatter, from, count, type, to, count, type, 0, world);
    COLLECTIVE(Allgather, Iallgather, from, count, type, to, count, type, world);
    COLLECTIVE(Alltoall, Ialltoall, from, count, type, to, count, type, world);
    COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, from, count, type, to, count, type, ring);
    COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, from, count, type, to, count, type, ring);
}

void sweep_collectives(struct memory memory) {
    enum { OFFSET = 264, MOST_BYTES = 1 << 18 };
    const int counts[] = {1, 67, MOST_BYTES / 4 / ranks + 1};
    int64_t size = OFFSET + 4L * ranks * (counts[1] + counts[2]);
    char *sources = acquire(memory, size), *results = acquire(memory, size);
    word ring = 0;
    MPI(Cart_create, world, 1, &ranks, (int[]){true}, false, &ring);
    fill(memory, sources, OFFSET);
    EACH (count, counts)
        for (enum form form = BLOCKING; form <= PERSISTENT; form++) {
            struct buffers buffers = {memory, sources + OFFSET, results + OFFSET, 4L * ranks * *count};
            move_in_form(form, &buffers, *count, ring);
        }
    MPI(Comm_free, &ring);
    release(memory, results, size);
    release(memory, sources, size);
}
