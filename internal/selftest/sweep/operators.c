/* Reductions by operators of the program's own, of which one does not commute. */
#include "sweep.h"

/* The map x -> a x + b. */
struct map {
    uint32_t a, b;
};

static void compose(const struct map *in, struct map *inout, const int *count) {
    for (int i = 0; i < *count; i++)
        inout[i] = (struct map){in[i].a * inout[i].a, in[i].a * inout[i].b + in[i].b};
}

static void add(const struct map *in, struct map *inout, const int *count) {
    for (int i = 0; i < *count; i++)
        inout[i] = (struct map){in[i].a + inout[i].a, in[i].b + inout[i].b};
}

/* Libraries cut the longer ones into pieces, and choose other algorithms for them. */
static const int counts[] = {1, 67, 4001};

static void reduce_in_every_way(struct memory memory, int share, word type, word op) {
    int count = share * ranks, shares[ranks];
    int64_t size = count * sizeof(struct map);
    char *from = acquire(memory, size), *to = acquire(memory, size);
    word request = 0;
    for (int i = 0; i < ranks; i++)
        shares[i] = share;
    fill(memory, from, size);
    fill(memory, to, size);
    MPI(Reduce_local, from, to, count, type, op);
    MPI(Allreduce, from, to, count, type, op, world);
    MPI(Scan, from, to, count, type, op, world);
    MPI(Reduce, from, to, count, type, op, ranks - 1, world);
    MPI(Exscan, from, to, count, type, op, world);
    MPI(Reduce_scatter, from, to, shares, type, op, world);
    MPI(Iallreduce, from, to, count, type, op, world, &request);
    MPI(Wait, &request, abi.status_ignore);
    MPI(Reduce_scatter_block, from, to, share, type, op, world);
    MPI(Allreduce, abi.in_place, from, count, type, op, world);
    release(memory, to, size);
    release(memory, from, size);
}

void sweep_operators(struct memory memory) {
    word type = 0;
    MPI(Type_contiguous, 2, HANDLE(UINT32_T), &type);
    MPI(Type_commit, &type);
    for (int commutes = 0; commutes < 2; commutes++) {
        word op = 0;
        MPI(Op_create, commutes ? add : compose, commutes, &op);
        EACH (count, counts)
            reduce_in_every_way(memory, (*count + ranks - 1) / ranks, type, op);
        MPI(Op_free, &op);
    }
    MPI(Type_free, &type);
}
