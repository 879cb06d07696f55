/* Reductions by operators of the program's own, and the other things that a library works out for it. */
#include "scenario.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The map x -> a x + b. Composing two is associative, and does not commute. */
struct map {
    uint32_t a, b;
};

static struct map composed(struct map f, struct map g) { return (struct map){f.a * g.a, f.a * g.b + f.b}; }

static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        ((struct map *)inout)[i] = composed(((struct map *)in)[i], ((struct map *)inout)[i]);
}

static struct map added(struct map f, struct map g) { return (struct map){f.a + g.a, f.b > g.b ? f.b : g.b}; }

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        ((struct map *)inout)[i] = added(((struct map *)in)[i], ((struct map *)inout)[i]);
}

/* With FEW_VALUES, many inputs are equal. */
static struct map input(int of_rank, int index) {
    uint32_t value = pattern(of_rank, index);
    return setting("FEW_VALUES", 0) ? (struct map){value % 2, value % 3}
                                    : (struct map){2 * value + 1, value * value};
}

static void expect_reduced(const char *what, bool commutes, const struct map *got, int first, int count,
                           int terms) {
    bool is_right = true;
    for (int i = 0; i < count && terms > 0; i++) {
        struct map want = input(0, first + i);
        for (int term = 1; term < terms; term++)
            want = (commutes ? added : composed)(want, input(term, first + i));
        is_right &= memcmp(&want, &got[i], sizeof want) == 0;
    }
    expect(what, is_right);
}

static void reduce_in_every_way(bool commutes, int share) {
    int count = share * ranks;
    struct map *mine = allocate(count * sizeof *mine), *got = allocate(2 * count * sizeof *got);
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request requests[2];
    MPI_Type_contiguous(2, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(commutes ? add : compose, commutes, &op);
    for (int i = 0; i < count; i++)
        mine[i] = input(rank, i);
    MPI_Allreduce(mine, got, count, type, op, WORLD);
    expect_reduced("Allreduce", commutes, got, 0, count, ranks);
    memcpy(got, mine, count * sizeof *got);
    MPI_Reduce(rank == ranks - 1 ? MPI_IN_PLACE : mine, got, count, type, op, ranks - 1, WORLD);
    expect_reduced("Reduce", commutes, got, 0, count, rank == ranks - 1 ? ranks : 0);
    MPI_Scan(mine, got, count, type, op, WORLD);
    expect_reduced("Scan", commutes, got, 0, count, rank + 1);
    MPI_Exscan(mine, got, count, type, op, WORLD);
    expect_reduced("Exscan", commutes, got, 0, count, rank);
    MPI_Reduce_scatter_block(mine, got, share, type, op, WORLD);
    expect_reduced("Reduce_scatter_block", commutes, got, rank * share, share, ranks);
    MPI_Iallreduce(mine, got, count, type, op, WORLD, &requests[0]);
    MPI_Iscan(mine, got + count, count, type, op, WORLD, &requests[1]);
    MPI_Op_free(&op);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    expect_reduced("Iallreduce", commutes, got, 0, count, ranks);
    expect_reduced("Iscan", commutes, got + count, 0, count, rank + 1);

    MPI_Op_create(commutes ? add : compose, commutes, &op);
    for (int i = 0; i < count; i++)
        mine[i] = input(0, i), got[i] = input(1, i);
    MPI_Reduce_local(mine, got, count, type, op);
    expect_reduced("Reduce_local", commutes, got, 0, count, 2);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    free(got);
    free(mine);
}

SCENARIO(short_operands) {
    reduce_in_every_way(false, 2);
    reduce_in_every_way(true, 2);
}

/* Libraries cut these into pieces. */
SCENARIO(long_operands) {
    reduce_in_every_way(false, setting("SHARE", 2000));
    reduce_in_every_way(true, setting("SHARE", 2000));
}

SCENARIO(external) {
    struct record {
        double real;
        int whole;
        short small[2];
    } records[100], back[100] = {0};
    unsigned char packed[8 + sizeof records];
    MPI_Datatype type;
    MPI_Aint size, position = 8, unpacked = 8;
#ifdef MPICH /* 5.0.2 crashes on a structure */
    MPI_Type_contiguous(4, MPI_INT, &type);
#else
    MPI_Type_create_struct(3, (int[]){1, 1, 2}, (MPI_Aint[]){0, 8, 12},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_SHORT}, &type);
#endif
    MPI_Type_commit(&type);
    for (int i = 0; i < LENGTH(records); i++)
        records[i] = (struct record){pattern(rank, i) / 8.0, -pattern(rank, i), {i, -i}};
    MPI_Pack_external_size("external32", LENGTH(records), type, &size);
    MPI_Pack_external("external32", records, LENGTH(records), type, packed, sizeof packed, &position);
    MPI_Unpack_external("external32", packed, position, &unpacked, back, LENGTH(back), type);
    expect("round trip", position == 8 + size && memcmp(records, back, sizeof back) == 0);
    MPI_Type_free(&type);
}

SCENARIO(answers) {
    int sent[7], received[24], size, count;
    MPI_Aint lower, extent;
    MPI_Status status;
    MPI_Datatype type = strided_ints(4, 3);
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &lower, &extent);
    expect("extent", size == 16 && lower == 0 && extent == 40);
    MPI_Type_get_true_extent(type, &lower, &extent);
    expect("true extent", lower == 0 && extent == 40);
    fill(sent, LENGTH(sent), rank);
    MPI_Sendrecv(sent, 7, MPI_INT, right, 0, received, 2, type, left, 0, WORLD, &status);
    MPI_Get_count(&status, type, &count);
    expect("count", count == MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    expect("elements", count == 7);
    MPI_Recv(received, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
             setting("STATUSES", 1) ? &status : MPI_STATUS_IGNORE);
    expect("null", !setting("STATUSES", 1) || status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Probe(MPI_PROC_NULL, 0, WORLD, &status);
    MPI_Type_free(&type);
}
