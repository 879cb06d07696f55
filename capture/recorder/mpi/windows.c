/* Windows, and the memory that MPI allocates or exposes. */
#include <stdlib.h>

#include "../cached_malloc.h"
#include "../map.h"
#include "../window_snapshot.h"
#include "mpi.h"

static struct map windows;

struct window *mpi_window(word handle) {
    return map_get(&windows, handle);
}

static void create(struct call *call) {
    word handle = mpi_handle_at(call, ROLE_HANDLE);
    const struct comm *comm = mpi_comm(abi_handle(call_argument(call, ROLE_COMM)));
    if (!comm) {
        recorder.hidden_writers = true;
        return;
    }
    enum variant variant = call->operation->variant;
    struct window *window = recorder_allocate(1, sizeof *window);
    window->id = call->event.field[FIELD_HANDLE] = event_new_handle();
    window->rank = comm->rank;
    window->size = comm->size;
    window->dynamic = variant == VARIANT_DYNAMIC;
    window->unit = window->dynamic ? 1 : mpi_scalar(call, ROLE_UNIT);
    window->pending = recorder_allocate(comm->size, sizeof *window->pending);
    window->busy_targets.items = recorder_allocate(comm->size, sizeof(int64_t));
    window->allocated =
        call_takes(call, ROLE_ADDRESS_OUT) ? *(const word *)call_argument(call, ROLE_ADDRESS_OUT) : 0;
    map_put(&windows, handle, window);
    descriptors_outdate();

    int64_t flags = (variant == VARIANT_SHARED ? FLAG_SHARED : 0) | (window->dynamic ? FLAG_DYNAMIC : 0) |
                    (mpi_has_relaxed_ordering(handle, call) ? FLAG_RELAXED : 0);
    struct event definition = {
        .operation = OPERATION_verbatim_window,
        .field = {[FIELD_HANDLE] = window->id, [FIELD_OBJECT] = comm->id, [FIELD_FLAGS] = flags}};
    event_add(&definition, ROLE_UNIT, window->unit);
    event_define(&definition);
    allocation_add(window->allocated ? window->allocated : call_argument(call, ROLE_ADDRESS),
                   mpi_scalar(call, ROLE_SIZE), window->id, window->allocated != 0);
    /* In a shared window, peers may store next to a buffer at any time, so changed guard bytes prove
     * nothing. */
    recorder.hidden_writers |= variant == VARIANT_SHARED;
    /* Memory that was just allocated holds nothing yet, and reading it would commit it. */
    if (!window->allocated)
        window_snapshot_take_initial(window->id, call->initial_bytes);
}

/* A peer may write to the window before the call that creates it returns, so its initial bytes are copied
 * at the entry. */
static void enter(struct call *call) {
    if (call_takes(call, ROLE_ADDRESS))
        call->initial_bytes =
            window_snapshot_copy_initial(call_argument(call, ROLE_ADDRESS), mpi_scalar(call, ROLE_SIZE));
}

static void describe(struct call *call) {
    if (call->operation->kind != KIND_FREE_WINDOW)
        return;
    call->freed_handle = mpi_handle_at(call, ROLE_HANDLE);
    struct window *window = call->subject = mpi_window(call->freed_handle);
    call->window = call->event.field[FIELD_OBJECT] = window ? window->id : 0;
}

static void release(struct call *call, struct window *window) {
    if (!window->allocated && !window->dynamic)
        window_snapshot_take(window->id);
    mpi_complete_accesses(call, ANY);
    allocation_remove_window(window->id);
    if (mpi_window(call->freed_handle) == window)
        map_remove(&windows, call->freed_handle);
    descriptors_outdate();
    free(window->pending);
    free(window->busy_targets.items);
    free(window);
}

static void leave(struct call *call) {
    if (call->result == 0 && call->operation->kind == KIND_CREATE_WINDOW)
        create(call);
    else if (call->result == 0 && call->subject)
        release(call, call->subject);
    cached_free(call->initial_bytes);
}

const struct handler mpi_window_handler = {.describe = describe, .enter = enter, .exit = leave};

static void memory_enter(struct call *call) {
    if (call->operation->kind == KIND_DETACH)
        window_snapshot_take(call->event.field[FIELD_OBJECT]);
}

/* Memory is forgotten before the library frees it, since another thread may be given it at once. */
static void memory_describe(struct call *call) {
    if (call->operation->kind == KIND_FREE)
        allocation_remove(call_argument(call, ROLE_ADDRESS), 0);
}

static void memory_exit(struct call *call) {
    int64_t window = call->event.field[FIELD_OBJECT];
    if (call->result != 0)
        return;
    if (call->operation->kind == KIND_ALLOCATE)
        allocation_add(*(const word *)call_argument(call, ROLE_ADDRESS_OUT), mpi_scalar(call, ROLE_SIZE), 0,
                       true);
    if (call->operation->kind == KIND_DETACH && window)
        allocation_remove(call_argument(call, ROLE_ADDRESS), window);
    if (call->operation->kind == KIND_ATTACH && window) {
        allocation_add(call_argument(call, ROLE_ADDRESS), mpi_scalar(call, ROLE_SIZE), window, false);
        window_snapshot_take(NO_WINDOW);
    }
}

const struct handler mpi_memory_handler = {
    .describe = memory_describe, .enter = memory_enter, .exit = memory_exit};
