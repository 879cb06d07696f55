#include "window.h"

struct window window_open(struct memory memory, int64_t size) {
    struct window window = {.memory = memory, .size = size};
    if (memory.from_library) {
        MPI(Win_allocate, size, 1, HANDLE(INFO_NULL), world, &window.base, &window.handle);
    } else {
        window.base = acquire(memory, size);
        MPI(Win_create, window.base, size, 1, HANDLE(INFO_NULL), world, &window.handle);
    }
    return window;
}

void window_close(struct window *window) {
    MPI(Win_free, &window->handle);
    if (!window->memory.from_library)
        release(window->memory, window->base, window->size);
}

void window_begin_stores(const struct window *window, enum synchronisation how) {
    if (how != FENCE)
        MPI(Win_lock, abi.lock_exclusive, rank, 0, window->handle);
}

void window_begin_epoch(const struct window *window, enum synchronisation how) {
    if (how == FENCE) {
        MPI(Win_fence, abi.mode_noprecede, window->handle);
        return;
    }
    MPI(Win_unlock, rank, window->handle);
    MPI(Barrier, world);
    if (is_origin && how == LOCK)
        MPI(Win_lock, abi.lock_exclusive, partner, 0, window->handle);
    else if (is_origin)
        MPI(Win_lock_all, 0, window->handle);
}

void window_end_epoch(const struct window *window, enum synchronisation how) {
    if (how == FENCE) {
        MPI(Win_fence, abi.mode_nosucceed, window->handle);
        return;
    }
    if (is_origin && how == LOCK)
        MPI(Win_unlock, partner, window->handle);
    else if (is_origin)
        MPI(Win_flush, partner, window->handle);
    /* With a flush the epoch is still open, so the flush alone must have delivered the data. */
    MPI(Barrier, world);
    if (how == FLUSH) {
        if (!is_origin) {
            MPI(Win_lock_all, 0, window->handle);
            MPI(Win_sync, window->handle);
        }
        MPI(Win_unlock_all, window->handle);
        MPI(Barrier, world);
    } else {
        MPI(Win_lock, abi.lock_exclusive, rank, 0, window->handle);
        MPI(Win_unlock, rank, window->handle);
    }
}
