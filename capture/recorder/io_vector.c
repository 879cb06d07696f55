#include "io_vector.h"

struct segment io_vector_segment(const struct iovec *parts, int64_t count) {
    static struct layout *byte;
    byte = byte ?: layout_named("byte");
    return io_vector_of_items(parts, count, byte);
}

struct segment io_vector_of_items(const struct iovec *parts, int64_t count, struct layout *type) {
    if (count < 0 || count > MAX_LIST_LENGTH / 5 ||
        (count > 0 && !memory_readable((uintptr_t)parts, count * sizeof *parts, TRUST_IN_USE)))
        return (struct segment){0};
    int64_t used = 0, first = 0;
    for (int64_t i = count; i-- > 0;)
        if (parts[i].iov_len > 0)
            used++, first = i;
    uintptr_t start = used ? (uintptr_t)parts[first].iov_base : 0;
    if (used <= 1)
        return (struct segment){start, used ? parts[first].iov_len : 0, layout_hold(type)};
    struct layout *layout = layout_begin(used);
    struct piece *piece = layout->pieces;
    for (int64_t i = first; i < count; i++)
        if (parts[i].iov_len > 0)
            *piece++ = (struct piece){.displacement = (uintptr_t)parts[i].iov_base - start,
                                      .blocks = 1,
                                      .items = parts[i].iov_len,
                                      .type = type};
    layout = layout_measure(layout);
    return (struct segment){start, 1, layout ? layout_define(layout) : NULL};
}
