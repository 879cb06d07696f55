/* Sends random nested datatypes from rank 0 to rank 1 through random operations. SEED and ROUNDS come from
 * the environment. Each round delivers to rank 1 exactly once, and prints at most one WRONG. */
#include "scenario.h"

#include <stdlib.h>
#include <string.h>

enum { DEPTH = 3, MOST_BLOCKS = 3, ALIGNMENT = 8 };

/* The two sides of a round share their shapes, so their type signatures match, but not their layouts. */
static unsigned shape_seed, layout_seed;

static int shape(int choices) { return rand_r(&shape_seed) % choices; }
static int layout(int choices) { return rand_r(&layout_seed) % choices; }
static MPI_Aint aligned(MPI_Aint bytes) { return (bytes + ALIGNMENT - 1) & -ALIGNMENT; }

struct bounds {
    MPI_Aint low, extent;
};

static struct bounds bounds_of(MPI_Datatype type) {
    struct bounds bounds;
    MPI_Type_get_extent(type, &bounds.low, &bounds.extent);
    return bounds;
}

/* Blocks never overlap as long as every type's bounds enclose its data. */
static MPI_Datatype enclosed(MPI_Datatype type) {
    struct bounds stated = bounds_of(type), data;
    MPI_Type_get_true_extent(type, &data.low, &data.extent);
    if (stated.low <= data.low && data.low + data.extent <= stated.low + stated.extent)
        return type;
    MPI_Datatype resized;
    MPI_Type_create_resized(type, data.low, aligned(data.extent), &resized);
    MPI_Type_free(&type);
    return resized;
}

/* Places blocks in a random order with random gaps, starting below zero at times. */
static void scatter_places(int blocks, int room, int *places) {
    int turn = layout(blocks), start = layout(5) - 2;
    for (int i = 0; i < blocks; i++)
        places[i] = start + (i + turn) % blocks * (room + 1) + layout(2);
}

static MPI_Datatype random_type(int depth);

static MPI_Datatype random_struct(int depth, int blocks, const int *lengths) {
    MPI_Datatype members[MOST_BLOCKS], type;
    MPI_Aint places[MOST_BLOCKS], next = ALIGNMENT * layout(3);
    for (int i = 0; i < blocks; i++) {
        members[i] = random_type(depth - 1);
        struct bounds member = bounds_of(members[i]);
        places[i] = aligned(next - member.low) + ALIGNMENT * layout(2);
        next = places[i] + member.low + lengths[i] * member.extent;
    }
    MPI_Type_create_struct(blocks, lengths, places, members, &type);
    for (int i = 0; i < blocks; i++)
        MPI_Type_free(&members[i]);
    return type;
}

/* Any of these holds blocks * length copies of the inner type. */
static MPI_Datatype random_arrangement(MPI_Datatype inner, int blocks, int length) {
    struct bounds bounds = bounds_of(inner);
    int places[MOST_BLOCKS], lengths[MOST_BLOCKS];
    MPI_Aint byte_places[MOST_BLOCKS];
    scatter_places(blocks, length, places);
    for (int i = 0; i < blocks; i++) {
        lengths[i] = length;
        byte_places[i] = places[i] * aligned(bounds.extent);
    }
    int stride = (length + 1 + layout(2)) * (layout(3) ? 1 : -1);
    int order = layout(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Datatype type, adjacent;
    switch (layout(10)) {
    case 0:
        MPI_Type_contiguous(blocks * length, inner, &type);
        break;
    case 1:
        MPI_Type_vector(blocks, length, stride, inner, &type);
        break;
    case 2:
        MPI_Type_create_hvector(blocks, length, stride * aligned(bounds.extent), inner, &type);
        break;
    case 3:
        MPI_Type_indexed(blocks, lengths, places, inner, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(blocks, lengths, byte_places, inner, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(blocks, length, places, inner, &type);
        break;
    case 6:
        MPI_Type_create_hindexed_block(blocks, length, byte_places, inner, &type);
        break;
    case 7:
        MPI_Type_create_subarray(2, (int[]){blocks + 1, length + 2}, (int[]){blocks, length},
                                 (int[]){layout(2), layout(3)}, order, inner, &type);
        break;
    case 8:
        MPI_Type_create_darray(4, layout(4), 2, (int[]){2 * blocks, 2 * length},
                               (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
                               (int[]){MPI_DISTRIBUTE_DFLT_DARG, 1}, (int[]){2, 2}, order, inner, &type);
        break;
    default:
        MPI_Type_contiguous(blocks * length, inner, &adjacent);
        MPI_Type_create_resized(adjacent, bounds.low - ALIGNMENT,
                                blocks * length * bounds.extent + ALIGNMENT * (1 + layout(2)), &type);
        MPI_Type_free(&adjacent);
    }
    return type;
}

static MPI_Datatype random_type(int depth) {
    MPI_Datatype type, basic[] = {MPI_UNSIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_INT64_T};
    if (depth == 0) {
        MPI_Type_dup(basic[shape(LENGTH(basic))], &type);
        return type;
    }
    int blocks = 1 + shape(MOST_BLOCKS), lengths[MOST_BLOCKS];
    for (int i = 0; i < MOST_BLOCKS; i++)
        lengths[i] = 1 + shape(3);
    if (shape(4) == 0)
        return enclosed(random_struct(depth, blocks, lengths));
    MPI_Datatype inner = random_type(depth - 1);
    type = random_arrangement(inner, blocks, lengths[0]);
    MPI_Type_free(&inner);
    return enclosed(type);
}

/* Rank 0's data goes to rank 1, which is the only rank to receive anything. */
struct side {
    char *buffer;
    int count;
    MPI_Datatype type;
    char *memory;
};

static void by_blocking_message(struct side mine) {
    if (rank == 0)
        MPI_Ssend(mine.buffer, mine.count, mine.type, 1, 0, WORLD);
    else
        MPI_Recv(mine.buffer, mine.count, mine.type, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void by_nonblocking_message(struct side mine) {
    MPI_Request request;
    if (rank == 0)
        MPI_Isend(mine.buffer, mine.count, mine.type, 1, 0, WORLD, &request);
    else
        MPI_Irecv(mine.buffer, mine.count, mine.type, MPI_ANY_SOURCE, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void by_persistent_message(struct side mine) {
    MPI_Request request;
    if (rank == 0)
        MPI_Send_init(mine.buffer, mine.count, mine.type, 1, 0, WORLD, &request);
    else
        MPI_Recv_init(mine.buffer, mine.count, mine.type, 0, 0, WORLD, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
}

static void by_broadcast(struct side mine) { MPI_Bcast(mine.buffer, mine.count, mine.type, 0, WORLD); }

static void by_scatter(struct side mine) {
    MPI_Request request;
    int counts[] = {0, mine.count}, places[] = {0, 0};
    void *into = rank == 0 ? MPI_IN_PLACE : mine.buffer;
    MPI_Iscatterv(mine.buffer, counts, places, mine.type, into, mine.count, mine.type, 0, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void by_gather(struct side mine) {
    const void *from = rank == 1 ? MPI_IN_PLACE : mine.buffer;
    MPI_Gatherv(from, mine.count, mine.type, mine.buffer, (int[]){mine.count, 0}, (int[]){0, 0}, mine.type, 1,
                WORLD);
}

static void by_alltoall(struct side mine) {
    int none[] = {0, 0}, counts[] = {rank == 1 ? mine.count : 0, rank == 0 ? mine.count : 0}, unused = 0;
    MPI_Datatype types[] = {mine.type, mine.type};
    if (rank == 0)
        MPI_Alltoallw(mine.buffer, counts, none, types, &unused, none, none, types, WORLD);
    else
        MPI_Alltoallw(&unused, none, none, types, mine.buffer, counts, none, types, WORLD);
}

static void (*const operations[])(struct side) = {
    by_blocking_message, by_nonblocking_message, by_persistent_message, by_broadcast, by_scatter, by_gather,
    by_alltoall};

static struct side random_side(int owner) {
    struct side side = {.type = random_type(1 + shape(DEPTH))};
    side.count = 1 + shape(3);
    MPI_Type_commit(&side.type);
    struct bounds bounds = bounds_of(side.type);
    int span = side.count * bounds.extent + ALIGNMENT;
    side.memory = allocate(span);
    side.buffer = side.memory + aligned(-bounds.low);
    for (int i = 0; i < span; i++)
        side.memory[i] = pattern(owner, i);
    return side;
}

static void expect_same_payload(const struct side sides[2]) {
    int size, ends[2] = {0, 0};
    MPI_Pack_size(sides[0].count, sides[0].type, WORLD, &size);
    char *packed = allocate(2 * size);
    for (int i = 0; i < 2; i++)
        MPI_Pack(sides[i].buffer, sides[i].count, sides[i].type, packed + i * size, size, &ends[i], WORLD);
    expect("payload", ends[0] == ends[1] && memcmp(packed, packed + size, ends[0]) == 0);
    free(packed);
}

/* Both ranks build both sides, so rank 1 knows what rank 0 sent. */
static void random_round(void) {
    struct side sides[2];
    unsigned shared_shapes = shape_seed;
    for (int owner = 0; owner < 2; owner++) {
        shape_seed = shared_shapes;
        sides[owner] = random_side(owner);
    }
    operations[shape(LENGTH(operations))](sides[rank]);
    if (rank == 1)
        expect_same_payload(sides);
    for (int owner = 0; owner < 2; owner++) {
        MPI_Type_free(&sides[owner].type);
        free(sides[owner].memory);
    }
}

SCENARIO(rounds) {
    shape_seed = setting("SEED", 1);
    layout_seed = ~shape_seed;
    for (long round = setting("ROUNDS", 100); round > 0; round--) {
        renew_patterns();
        random_round();
    }
}
