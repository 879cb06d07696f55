#include "writers.h"

#include <dlfcn.h>
#include <string.h>

#include "allocation.h"
#include "call.h"
#include "transfer.h"

/* Past this many, comparing with each pending transfer would cost more than it is worth. */
enum { MAX_COMPARED = 256 };

static uint64_t mask_of(const struct patch *patch, uintptr_t start, uintptr_t end) {
    start = MAX(start, patch->start);
    end = MIN(end, patch->start + patch->length);
    return start < end ? UINT64_MAX >> (64 - (end - start)) << (start - patch->start) : 0;
}

static uint64_t mask_of_buffer(const struct patch *patch, const struct buffer *buffer) {
    if (buffer->unknown)
        return UINT64_MAX;
    uint64_t mask = 0;
    for (int64_t i = 0; i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        if (segment_size(&segment) > 0) /* a library may copy an element's trailing padding */
            mask |= mask_of(patch, segment_low(&segment),
                            segment_high(&segment) + (segment.type->padded ? 16 : 0));
    }
    return mask;
}

static uint64_t mask_of_transfer(const struct patch *patch, const struct transfer *transfer,
                                 const struct buffer *except) {
    const struct buffer *source = &transfer->buffers[SIDE_SEND], *destination = &transfer->buffers[SIDE_RECV];
    uint64_t mask = destination != except ? mask_of_buffer(patch, destination) : 0;
    /* In place, a source can be longer than its destination. */
    return source->read_once ? mask | mask_of_buffer(patch, source) : mask;
}

/* Neighbours in memory tend to be posted one after the other, so the search spreads from the buffer's own
 * transfer. */
static uint64_t clear_transfers(const struct buffer *buffer, const struct patch *patch, uint64_t changed) {
    const struct transfer *own = transfer_of(buffer), *newer = own->previous_active;
    const struct transfer *older = newer ? own : transfers_active.first;
    while (changed && (newer || older)) {
        if (older) {
            changed &= ~mask_of_transfer(patch, older, buffer);
            older = older->next_active;
        }
        if (newer) {
            changed &= ~mask_of_transfer(patch, newer, buffer);
            newer = newer->previous_active;
        }
    }
    return changed;
}

uint64_t writers_unknown(const struct buffer *buffer, const struct patch *patch, uint64_t changed) {
    if (transfers_active.count > MAX_COMPARED)
        return 0;
    uint64_t mask = 0;
    for (size_t i = 0; i < allocations_exposed.count; i++)
        mask |= mask_of(patch, allocations_exposed.items[i]->start, allocations_exposed.items[i]->end);

    const struct call *call = recorder_outer_call;
    for (int i = 0; i < call->output_count; i++)
        mask |= mask_of(patch, call->outputs[i].start, call->outputs[i].end);
    /* Below the caller's frame are ours and the library's. */
    if (memory_is_stack((const void *)patch->start))
        mask |= mask_of(patch, 0, (uintptr_t)call->frame + 16 + 8 * MAX(call->operation->param_count - 6, 0));
    return clear_transfers(buffer, patch, changed & ~mask);
}

/* glibc's size field: a multiple of 16, under flags in the low three bits. */
static bool is_chunk_size(const unsigned char *bytes) {
    uint64_t size;
    memcpy(&size, bytes, sizeof size);
    return size >= 32 && size < 1L << 40 && !(size & 8);
}

static bool is_on_heap(const struct patch *patch) {
    return !memory_is_stack((const void *)patch->start) && !memory_is_static(patch->start) &&
           !allocation_find(patch->start);
}

uint64_t writers_allocator(const struct patch *patch, const unsigned char *before, const unsigned char *now) {
    if (!is_on_heap(patch))
        return 0;
    uint64_t mask = 0;
    uintptr_t end = patch->start + patch->length;
    for (uintptr_t field = (patch->start & -16) + 8; field < end; field += 16) {
        int at = field - patch->start;
        bool whole = at >= 0 && field + 8 <= end;
        if (whole && is_chunk_size(before + at) && is_chunk_size(now + at))
            mask |= patch->leads ? mask_of(patch, 0, field + 8) : mask_of(patch, field, end);
        else if (!whole && patch->leads == (at < 0) && patch->length >= 16)
            mask |= mask_of(patch, field, field + 8);
    }
    return mask;
}

static bool malloc_is_glibcs(void) {
    Dl_info allocator, library;
    return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
           dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &library) &&
           allocator.dli_fbase == library.dli_fbase;
}

/* The linker moves a library's variables into the executable, next to the program's own. */
static bool holds_library_variable(const struct patch *patch) {
    for (int at = 0; at < patch->length; at += 8) {
        Dl_info symbol;
        if (dladdr((const void *)(patch->start + at), &symbol) && symbol.dli_sname &&
            strcasestr(symbol.dli_sname, "mpi"))
            return true;
    }
    return false;
}

bool writers_possible(const struct patch *patch) {
    if (recorder.hidden_writers || recorder_program_has_threads() || transfers_active.unseen_writers > 0)
        return true;
    if (memory_is_static(patch->start))
        return holds_library_variable(patch);
    /* Other allocators put the library's own objects right next to the program's. */
    return is_on_heap(patch) && !malloc_is_glibcs();
}
