/* The recorder's own model of a datatype: where its bytes lie. The library is never asked for this,
 * because the library is what is being checked. */
#ifndef VERBATIM_LAYOUT_H
#define VERBATIM_LAYOUT_H

#include "memory.h"

/* `blocks` blocks, `stride` bytes apart, of `items` consecutive items of a type. */
struct piece {
    int64_t displacement, blocks, stride, items;
    struct layout *type;
};

/* A datatype. An item is one instance of it, and an element is a predefined type. */
struct layout {
    int64_t id, references;
    int64_t size, lower_bound, extent;
    int64_t low, high;             /* the true lower and upper bounds of one item */
    int64_t unit;                  /* the size of its elements if all are the same, or else 0 */
    const struct element *element; /* the one kind of element that it consists of; or NULL */
    int depth;
    bool dense;                    /* an item's bytes are adjacent and in order */
    bool ascending;                /* they are in order, perhaps with gaps */
    bool padded;                   /* an element has padding, which a library may or may not copy */
    bool fixed_lower, fixed_upper; /* the bound was set, not derived from the data */

    /* An element has no pieces. It is a value and, in a pair type such as MPI_DOUBLE_INT, an index. */
    int64_t value_size, index_offset;
    bool extended; /* an x87 long double */
    size_t piece_count;
    struct piece pieces[];
};

/* `count` items of a type. The type is NULL if it is not known. */
struct segment {
    uintptr_t address;
    int64_t count;
    struct layout *type;
};

/* Defines a predefined datatype. This and layout_begin return a layout with one reference. */
struct layout *layout_element(int element, int64_t size, int64_t extent);

/* Return the layout of a SHMEM or UCP element, by index or by name. It is shared, and never freed. */
struct layout *layout_scalar(int element);
struct layout *layout_named(const char *name);

/* Returns room for pieces; fill them, then call layout_measure and layout_define. */
struct layout *layout_begin(size_t piece_count);

/* Works out sizes and bounds. If it cannot, it frees the layout and returns NULL. */
struct layout *layout_measure(struct layout *layout);
/* Writes the type's definition to the journal, and takes references to its pieces' types. It accepts NULL. */
struct layout *layout_define(struct layout *layout);

/* Take and drop a reference. Both accept NULL. */
struct layout *layout_hold(struct layout *layout);
void layout_release(struct layout *layout);

static inline int64_t segment_size(const struct segment *segment) {
    return segment->type ? segment->count * segment->type->size : 0;
}

static inline bool segment_is_dense(const struct segment *segment) {
    const struct layout *type = segment->type;
    return type->dense && (segment->count == 1 || type->extent == type->size);
}

static inline uintptr_t segment_low(const struct segment *segment) {
    return segment->address + segment->type->low + MIN((segment->count - 1) * segment->type->extent, 0);
}

static inline uintptr_t segment_high(const struct segment *segment) {
    return segment->address + segment->type->high + MAX((segment->count - 1) * segment->type->extent, 0);
}

#endif
