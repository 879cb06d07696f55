/* What a library works out besides moving data: statuses, what it says of datatypes, packing, external32, and
 * sums of the widest numbers. */
#include <string.h>

#include "sweep.h"

enum { ELEMENTS = 64, ROOM = 32 * ELEMENTS };

struct status {
    word room[ABI_MAX_STATUS / sizeof(word)];
};

static void ask_for_null_statuses(char *room) {
    struct status status;
    word request = 0, integer = HANDLE(INT);
    int flag;
    MPI(Recv, room, 1, integer, abi.proc_null, 9, world, &status);
    MPI(Irecv, room, 1, integer, abi.proc_null, 9, world, &request);
    MPI(Waitall, 1, &request, &status);
    MPI(Sendrecv, room, 1, integer, abi.proc_null, 9, room + 8, 1, integer, abi.proc_null, 9, world, &status);
    MPI(Probe, abi.proc_null, 9, world, &status);
    MPI(Iprobe, abi.proc_null, 9, world, &flag, &status);
}

static void ask_about(struct memory memory, struct layout layout, char *typed, char *packed) {
    struct status status;
    int size, position = 0, count;
    int64_t lower, extent;
    MPI(Type_size, layout.type, &size);
    MPI(Type_get_extent, layout.type, &lower, &extent);
    MPI(Type_get_true_extent, layout.type, &lower, &extent);
    fill(memory, typed, layout.span);
    MPI(Pack, typed + layout.lead, 1, layout.type, packed, ROOM, &position, world);
    fill(memory, typed, layout.span);
    position = 0;
    MPI(Unpack, packed, ROOM, &position, typed + layout.lead, 1, layout.type, world);
    for (int sent = layout.elements - 3; sent <= layout.elements; sent += 3) {
        fill(memory, packed, ROOM);
        MPI(Sendrecv, packed, sent, layout.element, (rank + 1) % ranks, sent, typed + layout.lead, 1,
            layout.type, abi.any_source, abi.any_tag, world, &status);
        MPI(Get_count, &status, layout.type, &count);
        MPI(Get_elements, &status, layout.type, &count);
    }
}

static void convert(const char *name, const void *values, int count, char *packed, char *back) {
    word type = abi_predefined(name);
    int64_t size, position = 0, unpacked = 0;
    MPI(Pack_external_size, "external32", count, type, &size);
    MPI(Pack_external, "external32", values, count, type, packed, (int64_t)ROOM, &position);
    MPI(Unpack_external, "external32", packed, position, &unpacked, back, count, type);
}

/* Only their bits are written here, since not every compiler has such numbers. */
static void add_quadruples(char *from, char *to) {
    word type = HANDLE(REAL16);
    int size = 0;
    /* A library that was built without Fortran may have the name, and refuse it. */
    MPI(Comm_set_errhandler, world, HANDLE(ERRORS_RETURN));
    MPI(Comm_set_errhandler, HANDLE(COMM_SELF), HANDLE(ERRORS_RETURN));
    if (!type || (int)CALL("MPI_Type_size", type, &size) != 0 || size != 16)
        return;
    for (uint64_t i = 0; i < ELEMENTS; i++)
        memcpy(from + 16 * i, (uint64_t[]){0, (0x4000 + i % 5) << 48 | next_random() % 256 << 40}, 16);
    MPI(Allreduce, from, to, ELEMENTS, type, HANDLE(SUM), world);
}

void sweep_answers(struct memory memory) {
    char *one = acquire(memory, ROOM), *other = acquire(memory, ROOM);
    fill(memory, one, ROOM);
    fill(memory, other, ROOM);
    ask_for_null_statuses(one);
    for (int shape = 0; shape < LAYOUTS; shape++) {
        struct layout layout = make_layout(shape, ELEMENTS);
        ask_about(memory, layout, one, other);
        MPI(Type_free, &layout.type);
    }
    convert("MPI_SHORT", (short[]){1, -2, 300}, 3, one, other);
    convert("MPI_INT", (int[]){1, -2, 70000}, 3, one, other);
    convert("MPI_LONG", (long[]){1, -2, 70000}, 3, one, other);
    convert("MPI_UINT64_T", (uint64_t[]){1, UINT64_MAX - 7}, 2, one, other);
    convert("MPI_FLOAT", (float[]){6.5, -40.25}, 2, one, other);
    convert("MPI_DOUBLE", (double[]){6.5, -40.25}, 2, one, other);
    convert("MPI_LONG_DOUBLE", (long double[]){6.5, -40.25}, 2, one, other);
    /* It changes how errors are handled, so it comes last. */
    if (memory.from_library)
        add_quadruples(one, other);
    release(memory, other, ROOM);
    release(memory, one, ROOM);
}
