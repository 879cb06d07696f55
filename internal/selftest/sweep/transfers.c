#include "window.h"

enum access { PUT, GET, ACCUMULATE, GET_ACCUMULATE, REQUEST_PUT, REQUEST_GET, ACCESSES };

/* One end of a transfer, counted from the start of its slot. */
struct end {
    int64_t offset;
    int count;
    word type;
};

/* Each kind of access has a slot of its own in the window and at the origin, so that one epoch holds them
 * all. A fetch takes two. */
struct arena {
    struct window window;
    char *local;
    int64_t slot;
};

static void issue(const struct arena *arena, enum access access, struct end near, struct end far) {
    char *buffer = arena->local + access * arena->slot + near.offset;
    char *result = arena->local + ACCESSES * arena->slot + near.offset;
    int64_t at = access * arena->slot + far.offset;
    word window = arena->window.handle, op = HANDLE(BXOR), request = 0;
    switch (access) {
    case PUT:
        MPI(Put, buffer, near.count, near.type, partner, at, far.count, far.type, window);
        break;
    case GET:
        MPI(Get, buffer, near.count, near.type, partner, at, far.count, far.type, window);
        break;
    case ACCUMULATE:
        MPI(Accumulate, buffer, near.count, near.type, partner, at, far.count, far.type, op, window);
        break;
    case GET_ACCUMULATE:
        MPI(Get_accumulate, buffer, near.count, near.type, result, near.count, near.type, partner, at,
            far.count, far.type, op, window);
        break;
    case REQUEST_PUT:
        MPI(Rput, buffer, near.count, near.type, partner, at, far.count, far.type, window, &request);
        MPI(Wait, &request, abi.status_ignore);
        break;
    default:
        MPI(Rget, buffer, near.count, near.type, partner, at, far.count, far.type, window, &request);
        MPI(Wait, &request, abi.status_ignore);
    }
}

/* A new window keeps the consequences of one fault from the next test. */
static void transfer(struct memory memory, enum synchronisation how, int64_t slot, int64_t spare,
                     struct end near, struct end far) {
    int64_t local_size = (ACCESSES + 1) * slot;
    struct arena arena = {window_open(memory, ACCESSES * slot + spare), acquire(memory, local_size), slot};
    window_begin_stores(&arena.window, how);
    fill(memory, arena.window.base, arena.window.size);
    fill(memory, arena.local, local_size);
    window_begin_epoch(&arena.window, how);
    for (enum access access = 0; is_origin && access < (how == FENCE ? REQUEST_PUT : ACCESSES); access++)
        /* Many libraries crash on accumulates in device memory, which the atomics show. */
        if (memory.kind != KIND_DEVICE || (access != ACCUMULATE && access != GET_ACCUMULATE))
            issue(&arena, access, near, far);
    window_end_epoch(&arena.window, how);
    window_close(&arena.window);
    release(memory, arena.local, local_size);
}

static void sweep_sizes(struct memory memory, enum synchronisation how) {
    static const int counts[] = {1, 6, 1026, 20001};
    /* Where windows share one allocation, an odd size leaves the next one's base unaligned. */
    static const struct { int near, far, spare; } places[] = {{0, 0, 0}, {4, 136, 8}, {264, 4, 0}};
    EACH (count, counts)
        EACH (place, places)
            transfer(memory, how, (4 * *count + 512) / 16 * 16, place->spare,
                     (struct end){place->near, *count, HANDLE(INT)},
                     (struct end){place->far, *count, HANDLE(INT)});
}

static void sweep_layouts(struct memory memory, enum synchronisation how, int elements) {
    for (int shape = 0; shape < INT_LAYOUTS; shape++) {
        struct layout layout = make_layout(shape, elements);
        struct end derived = {128 + layout.lead, 1, layout.type}, plain = {128, elements, layout.element};
        transfer(memory, how, layout.span + 256, 0, derived, plain);
        transfer(memory, how, layout.span + 256, 0, plain, derived);
        MPI(Type_free, &layout.type);
    }
}

void sweep_windows(struct memory memory) {
    for (enum synchronisation how = 0; how < SYNCHRONISATIONS; how++)
        sweep_sizes(memory, how);
    sweep_layouts(memory, FENCE, 4);
    sweep_layouts(memory, LOCK, 4);
    sweep_layouts(memory, FLUSH, 512);
}
