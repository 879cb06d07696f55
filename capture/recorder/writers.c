#include "writers.h"

#include <dlfcn.h>
#include <string.h>

#include "allocation.h"
#include "call.h"
#include "transfer.h"

/* Past this many, comparing with each pending transfer would cost more than it is worth. */
enum { MAX_COMPARED = 256 };

static uint64_t mask_of(const struct guard_range *range, uintptr_t start, uintptr_t end) {
    start = MAX(start, range->start);
    end = MIN(end, range->start + range->length);
    return start < end ? UINT64_MAX >> (64 - (end - start)) << (start - range->start) : 0;
}

static uint64_t mask_of_buffer(const struct guard_range *range, const struct buffer *buffer) {
    if (buffer->unknown)
        return UINT64_MAX;
    uint64_t mask = 0;
    for (int64_t i = 0; i < buffer->segment_count; i++) {
        struct segment segment = buffer_segment(buffer, i);
        if (segment_size(&segment) > 0) /* a library may copy an element's trailing padding */
            mask |= mask_of(range, segment_low(&segment),
                            segment_high(&segment) + (segment.type->padded ? 16 : 0));
    }
    return mask;
}

static uint64_t mask_of_transfer(const struct guard_range *range, const struct transfer *transfer,
                                 const struct buffer *except) {
    const struct buffer *source = &transfer->buffers[SIDE_SEND], *destination = &transfer->buffers[SIDE_RECV];
    uint64_t mask = destination != except ? mask_of_buffer(range, destination) : 0;
    /* In place, a source can be longer than its destination. */
    return source->read_once ? mask | mask_of_buffer(range, source) : mask;
}

/* Clears the bytes that active transfers may write. Neighbours in memory tend to be posted one after the
 * other, so the search spreads in both directions from the buffer's own transfer. */
static uint64_t clear_transfers(const struct buffer *buffer, const struct guard_range *range,
                                uint64_t changed) {
    const struct transfer *own = transfer_of(buffer), *newer = own->previous_active;
    const struct transfer *older = newer ? own : transfers_active.first;
    while (changed && (newer || older)) {
        if (older) {
            changed &= ~mask_of_transfer(range, older, buffer);
            older = older->next_active;
        }
        if (newer) {
            changed &= ~mask_of_transfer(range, newer, buffer);
            newer = newer->previous_active;
        }
    }
    return changed;
}

uint64_t writers_exclude_known(const struct buffer *buffer, const struct guard_range *range,
                               uint64_t changed) {
    if (transfers_active.count > MAX_COMPARED)
        return 0;
    uint64_t mask = 0;
    for (size_t i = 0; i < allocations_rma.count; i++)
        mask |= mask_of(range, allocations_rma.items[i]->start, allocations_rma.items[i]->end);

    const struct call *call = recorder_outer_call;
    for (int i = 0; i < call->output_count; i++)
        mask |= mask_of(range, call->outputs[i].start, call->outputs[i].end);
    /* The stack below the caller's frame, with the arguments passed on it, belongs to the recorder and the
     * library. */
    if (memory_is_stack((const void *)range->start))
        mask |= mask_of(range, 0, (uintptr_t)call->frame + 16 + 8 * MAX(call->operation->param_count - 6, 0));
    return clear_transfers(buffer, range, changed & ~mask);
}

/* Whether a word looks like the size field of glibc's malloc: a multiple of 16, with flags in the low
 * three bits. */
static bool is_chunk_size(const unsigned char *bytes) {
    uint64_t size;
    memcpy(&size, bytes, sizeof size);
    return size >= 32 && size < 1L << 40 && !(size & 8);
}

static bool is_on_heap(const struct guard_range *range) {
    return !memory_is_stack((const void *)range->start) && !memory_is_static(range->start) &&
           !allocation_find(range->start);
}

uint64_t writers_allocator_mask(const struct guard_range *range, const unsigned char *before,
                                const unsigned char *now) {
    if (!is_on_heap(range))
        return 0;
    uint64_t mask = 0;
    uintptr_t end = range->start + range->length;
    for (uintptr_t field = (range->start & -16) + 8; field < end; field += 16) {
        int at = field - range->start;
        bool whole = at >= 0 && field + 8 <= end;
        if (whole && is_chunk_size(before + at) && is_chunk_size(now + at))
            mask |= range->precedes_payload ? mask_of(range, 0, field + 8) : mask_of(range, field, end);
        else if (!whole && range->precedes_payload == (at < 0) && range->length >= 16)
            mask |= mask_of(range, field, field + 8);
    }
    return mask;
}

static bool malloc_is_glibcs(void) {
    Dl_info allocator, library;
    return dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator) &&
           dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &library) &&
           allocator.dli_fbase == library.dli_fbase;
}

/* Whether the range holds a variable of the MPI library. Copy relocations put those in the executable,
 * next to the program's own. */
static bool holds_library_variable(const struct guard_range *range) {
    for (int at = 0; at < range->length; at += 8) {
        Dl_info symbol;
        if (dladdr((const void *)(range->start + at), &symbol) && symbol.dli_sname &&
            strcasestr(symbol.dli_sname, "mpi"))
            return true;
    }
    return false;
}

bool writers_may_be_hidden(const struct guard_range *range) {
    if (recorder.hidden_writers || transfers_active.unseen_writers > 0)
        return true;
    if (memory_is_static(range->start))
        return holds_library_variable(range);
    /* Other allocators put the library's own objects right next to the program's. */
    return is_on_heap(range) && !malloc_is_glibcs();
}
