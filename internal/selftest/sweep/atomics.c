#include "window.h"

static const struct number types[] = {{"MPI_INT", 4, SIGNED},     {"MPI_UNSIGNED", 4, UNSIGNED},
                                      {"MPI_INT64_T", 8, SIGNED}, {"MPI_UINT64_T", 8, UNSIGNED},
                                      {"MPI_FLOAT", 4, FLOATING}, {"MPI_DOUBLE", 8, FLOATING}};
static const char *const operators[] = {"MPI_MAX",  "MPI_MIN",  "MPI_SUM",    "MPI_PROD",
                                        "MPI_LAND", "MPI_LOR",  "MPI_LXOR",   "MPI_BAND",
                                        "MPI_BOR",  "MPI_BXOR", "MPI_REPLACE"};

/* Each call has a cell of its own, with its operand and its result at the same place in local memory.
 * Calls are repeated with other operands, since a wrong operator often gives the right result by chance. */
enum { CELL = 16, CALLS = 3, REPEATS = 4, ROOM = CELL * CALLS * REPEATS * LENGTH(operators) };

struct cells {
    struct window window;
    char *operands, *results;
};

static void update(const struct cells *cells, int64_t at, word type, word op) {
    char *operand = cells->operands + at, *result = cells->results + at;
    word window = cells->window.handle;
    if (at / CELL % CALLS == 0)
        MPI(Fetch_and_op, operand, result, type, partner, at, op, window);
    else if (at / CELL % CALLS == 1)
        MPI(Accumulate, operand, 1, type, partner, at, 1, type, op, window);
    else
        MPI(Get_accumulate, operand, 1, type, result, 1, type, partner, at, 1, type, op, window);
}

static void apply_each_operator(const struct cells *cells, enum synchronisation how,
                                const struct number *type) {
    const struct window *window = &cells->window;
    enum { SHARE = ROOM / LENGTH(operators) };
    window_begin_stores(window, how);
    for (size_t i = 0; i < LENGTH(operators); i++)
        fill_numbers(window->memory, (is_target ? window->base : cells->operands) + i * SHARE,
                     SHARE / type->size, type, operators[i]);
    fill(window->memory, cells->results, ROOM);
    window_begin_epoch(window, how);
    for (int64_t at = CELL; is_origin && at < ROOM; at += CELL)
        if (is_defined_for(type, operators[at / SHARE]))
            update(cells, at, abi_predefined(type->name), abi_predefined(operators[at / SHARE]));
    window_end_epoch(window, how);
}

/* The first swap succeeds and the second fails. */
static void compare_and_swap(const struct cells *cells, enum synchronisation how, const struct number *type) {
    const struct window *window = &cells->window;
    static const uint64_t held[] = {0x8000000180000002, 0, 3}, expected[] = {0x8000000180000002, 0, 4};
    char *compared = cells->operands + ROOM / 2;
    window_begin_stores(window, how);
    memory_write(window->memory.kind, window->base, held, sizeof held, NULL);
    fill(window->memory, cells->operands, ROOM);
    memory_write(window->memory.kind, compared, expected, sizeof expected, NULL);
    window_begin_epoch(window, how);
    for (int64_t at = 0; is_origin && at <= CELL; at += CELL)
        MPI(Compare_and_swap, cells->operands + at, compared + at, cells->results + at,
            abi_predefined(type->name), partner, at, window->handle);
    window_end_epoch(window, how);
}

/* Every rank counts on one word at once. */
static void contend(const struct cells *cells) {
    const struct window *window = &cells->window;
    static const int64_t zero = 0, one = 1;
    window_begin_stores(window, LOCK);
    memory_write(window->memory.kind, window->base, &zero, sizeof zero, NULL);
    memory_write(window->memory.kind, cells->operands, &one, sizeof one, NULL);
    MPI(Win_unlock, rank, window->handle);
    MPI(Barrier, world);
    MPI(Win_lock_all, 0, window->handle);
    for (int i = 0; i < 32; i++) {
        MPI(Fetch_and_op, cells->operands, cells->results, HANDLE(INT64_T), 0, 0L, HANDLE(SUM),
            window->handle);
        MPI(Win_flush, 0, window->handle);
    }
    MPI(Win_unlock_all, window->handle);
    MPI(Barrier, world);
}

/* A new window keeps the consequences of one fault from the next test. */
static void for_each_type(struct cells *cells, struct memory memory, bool integers_only,
                          void (*test)(const struct cells *, enum synchronisation, const struct number *)) {
    for (enum synchronisation how = 0; how < SYNCHRONISATIONS; how++)
        EACH (type, types) {
            if (integers_only && type->class == FLOATING)
                continue;
            cells->window = window_open(memory, ROOM);
            test(cells, how, type);
            window_close(&cells->window);
        }
}

void sweep_atomics(struct memory memory) {
    struct cells cells = {window_open(memory, ROOM), acquire(memory, ROOM), acquire(memory, ROOM)};
    contend(&cells);
    window_close(&cells.window);
    for_each_type(&cells, memory, false, apply_each_operator);
    for_each_type(&cells, memory, true, compare_and_swap);
    release(memory, cells.results, ROOM);
    release(memory, cells.operands, ROOM);
}
