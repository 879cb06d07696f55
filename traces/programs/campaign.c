/* The MPI workloads of ../campaign. */
#include "patches.h"

#include <malloc.h>
#include <mpi.h>

static MPI_Win window;

static MPI_Datatype datatype(void) {
    return (MPI_Datatype[]){MPI_DOUBLE, MPI_FLOAT, MPI_LONG, MPI_INT}[type];
}
static int count_of(size_t size) { return size / number_size(type); }

static void put_patch(const void *source, size_t size, size_t offset) {
    MPI_Put(source, count_of(size), datatype(), right, offset, count_of(size), datatype(), window);
}

static void get_patch(void *result, size_t size, size_t offset) {
    MPI_Get(result, count_of(size), datatype(), right, offset, count_of(size), datatype(), window);
}

static void add_patch(const void *operand, size_t size, size_t offset) {
    MPI_Accumulate(operand, count_of(size), datatype(), right, offset, count_of(size), datatype(), MPI_SUM,
                   window);
}

static void fetch_and_add(const void *operand, void *result, size_t offset) {
    MPI_Fetch_and_op(operand, result, datatype(), right, offset, MPI_SUM, window);
}

/* EPOCH is `fence`, or else the window is locked. Then a flush is followed by a `message` or a `barrier`, and with
 * `lock_all` by a barrier between two calls of MPI_Win_sync. */
static void end_epoch(void) {
    if (chosen("EPOCH", "fence")) {
        MPI_Win_fence(0, window);
        return;
    }
    MPI_Win_flush_all(window);
    if (chosen("EPOCH", "lock_all"))
        MPI_Win_sync(window);
    if (chosen("EPOCH", "message"))
        MPI_Sendrecv(NULL, 0, MPI_BYTE, right, 0, NULL, 0, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Barrier(MPI_COMM_WORLD);
    if (chosen("EPOCH", "lock_all"))
        MPI_Win_sync(window);
}

SCENARIO(patches) {
    void *memory;
    (setting("SHARED", 0) ? MPI_Win_allocate_shared : MPI_Win_allocate)(WINDOW_BYTES, 1, MPI_INFO_NULL,
                                                                        MPI_COMM_WORLD, &memory, &window);
    fill_window(memory);
    if (!chosen("EPOCH", "fence"))
        MPI_Win_lock_all(0, window);
    run_patches(memory);
    if (!chosen("EPOCH", "fence"))
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

/* The window is an array that its rank changes in every step, as a coarray is, and its start is a halo. */
SCENARIO(stencil) {
    enum { ARRAY = 2 << 20 };
    begin_workload();
    size_t halo = setting("SIZE", 1600);
    unsigned char *array, *sent = allocate(halo), *wanted = allocate(halo);
    MPI_Win_allocate(ARRAY, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &array, &window);
    if (!chosen("EPOCH", "fence"))
        MPI_Win_lock_all(0, window);
    for (long round = 0; round < rounds; round++) {
        memset(array + halo, round, ARRAY - halo);
        end_epoch();
        fill_numbers(sent, halo, 2 * round + rank);
        fill_numbers(wanted, halo, 2 * round + left);
        if (is_faulty(round) && rank == 0)
            strike();
        put_patch(sent, halo, 0);
        end_epoch();
        confirm("a halo", memcmp(array, wanted, halo) == 0);
    }
    if (!chosen("EPOCH", "fence"))
        MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void add_as_operator(void *operand, void *result, int *count, MPI_Datatype *unused) {
    (void)unused;
    add_numbers(result, operand, *count * number_size(type));
}

static MPI_Op chosen_operator(void) {
    MPI_Op own;
    MPI_Op_create(add_as_operator, 1, &own);
    const char *names[] = {"sum", "max", "min", "bxor", "bor"};
    MPI_Op operators[] = {MPI_SUM, MPI_MAX, MPI_MIN, MPI_BXOR, MPI_BOR};
    for (int i = 0; i < LENGTH(names); i++)
        if (chosen("OPERATOR", names[i]))
            return operators[i];
    return own;
}

/* COMPLETION names the call in which a nonblocking message is to arrive. Its tag is the number of elements by which it is
 * shorter than its receive. */
static void swap_without_blocking(const void *source, void *result, int count) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int unused = setting("SHORT", 0) ? TRAILING / 2 / number_size(type) : 0;
    if (chosen("COMPLETION", "irecv")) {
        MPI_Isend(source, count, datatype(), right, unused, MPI_COMM_WORLD, &requests[1]);
        MPI_Probe(left, unused, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Irecv(result, count + unused, datatype(), left, unused, MPI_COMM_WORLD, &requests[0]);
    if (chosen("COMPLETION", "ssend"))
        MPI_Ssend(source, count, datatype(), right, unused, MPI_COMM_WORLD);
    else if (!chosen("COMPLETION", "irecv"))
        MPI_Isend(source, count, datatype(), right, unused, MPI_COMM_WORLD, &requests[1]);
    int index, is_done = !chosen("COMPLETION", "test");
    while (!is_done)
        MPI_Test(&requests[0], &is_done, MPI_STATUS_IGNORE);
    while (chosen("COMPLETION", "waitany") && requests[0] != MPI_REQUEST_NULL)
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The source has twice the size, for the calls that cut it in two. */
static void exchange(unsigned char *source, unsigned char *result, size_t size, MPI_Op op) {
    int count = count_of(size);
    MPI_Comm all = MPI_COMM_WORLD;
    if (chosen("OPERATION", "nonblocking"))
        swap_without_blocking(source, result, count);
    else if (chosen("OPERATION", "message"))
        MPI_Sendrecv(source, count, datatype(), right, 0, result, count, datatype(), left, 0, all,
                     MPI_STATUS_IGNORE);
    else if (chosen("OPERATION", "bcast"))
        MPI_Bcast(rank == 1 ? source : result, count, datatype(), 1, all);
    else if (chosen("OPERATION", "alltoall"))
        MPI_Alltoall(source, count / 2, datatype(), result, count / 2, datatype(), all);
    else if (chosen("OPERATION", "allreduce"))
        MPI_Allreduce(source, result, count, datatype(), op, all);
    else if (chosen("OPERATION", "reduce"))
        MPI_Reduce(source, result, count, datatype(), op, 0, all);
    else
        MPI_Reduce_scatter_block(source, result, count, datatype(), op, all);
}

/* A fault shows in how its round differs from the next, which has the same data. */
SCENARIO(exchanges) {
    begin_workload();
    size_t size = setting("SIZE", 64 << 10), room = size + TRAILING;
    unsigned char *pool = allocate(3 * size), *faulty = allocate(room);
    /* Guard bytes stay within the pages of a destination, so this one ends within a page. */
    unsigned char *result = (unsigned char *)memalign(4096, TRAILING + room) + TRAILING;
    fill_numbers(pool, 3 * size, rank);
    memset(result, 0, room);
    MPI_Op op = chosen_operator();
    bool strikes_all =
        chosen("OPERATION", "allreduce") && !chosen("FAULT", "high-bit") && !chosen("FAULT", "low-bit");
    for (long round = 0; round < rounds; round++) {
        bool repeats = is_faulty(round - 1);
        if (is_faulty(round) && (rank == 0 || strikes_all))
            strike();
        exchange(pool + 8 * (round - repeats) % size, result, size, op);
        if (is_faulty(round)) {
            memcpy(faulty, result, room);
            memset(result + size, 0, TRAILING);
        }
        if (repeats)
            confirm("a result", memcmp(faulty, result, room) == 0);
    }
}
