#include "layout.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "cached_malloc.h"
#include "event.h"

/* No address space is larger. */
#define MAX_EXTENT ((__int128)1 << 56)

struct layout *layout_begin(size_t piece_count) {
    struct layout *layout = cached_calloc(1, sizeof *layout + piece_count * sizeof(struct piece));
    layout->piece_count = piece_count;
    layout->references = 1;
    return layout;
}

struct layout *layout_element(int element, int64_t size, int64_t extent) {
    const struct element *kind = &elements[element];
    struct layout *layout = layout_begin(0);
    layout->id = event_new_handle();
    layout->size = layout->unit = size;
    layout->element = kind;
    layout->extent = extent;
    layout->value_size = kind->shape == SHAPE_WITH_INT ? size - 4 : size;
    layout->index_offset = kind->shape == SHAPE_WITH_INT ? MAX(layout->value_size, 4) : size;
    layout->high = layout->index_offset + size - layout->value_size;
    layout->extended = kind->class == CLASS_EXTENDED;
    layout->padded = layout->extended || extent != size;
    layout->dense = !layout->extended && layout->high == size;
    layout->ascending = true;
    layout->fixed_lower = kind->class == CLASS_MARKER && kind->name[4] == 'L';
    layout->fixed_upper = kind->class == CLASS_MARKER && kind->name[4] == 'U';

    struct event definition = {.operation = OPERATION_verbatim_element, .field[FIELD_HANDLE] = layout->id};
    event_add(&definition, ROLE_ELEMENT, element);
    event_add(&definition, ROLE_SIZE, size);
    event_add(&definition, ROLE_EXTENT, extent);
    event_define(&definition);
    return layout;
}

/* Derives the size from the element's name: the number in it, which counts bits except for raw bytes, or
 * else the C floating-point type. */
static int64_t scalar_size(const struct element *element) {
    const char *bits = strpbrk(element->name, "1368");
    if (element->class == CLASS_BYTES)
        return bits ? atoi(bits) : 1;
    if (bits)
        return atoi(bits) / 8;
    size_t size = *element->name == 'f'   ? sizeof(float)
                  : *element->name == 'd' ? sizeof(double)
                                          : sizeof(long double);
    return element->shape == SHAPE_COMPLEX ? 2 * size : size;
}

struct layout *layout_scalar(int element) {
    static struct layout *known[ELEMENT_LIMIT];
    /* Where long double is not the x87 format, the next element of the table applies. */
    element += elements[element].class == CLASS_EXTENDED && LDBL_MANT_DIG != 64;
    if (!known[element])
        known[element] =
            layout_element(element, scalar_size(&elements[element]), scalar_size(&elements[element]));
    return known[element];
}

struct layout *layout_named(const char *name) {
    int element = ELEMENT_LIMIT - 1;
    while (strcmp(elements[element].name, name) != 0)
        element--;
    return layout_scalar(element);
}

/* A lower or upper bound. Bounds that were set take precedence over those that come from data. */
struct bound {
    __int128 value;
    int precedence;
};

static void widen(struct bound *bound, __int128 value, bool fixed, int direction) {
    int precedence = fixed ? 2 : 1;
    if (precedence > bound->precedence ||
        (precedence == bound->precedence && (value - bound->value) * direction > 0))
        *bound = (struct bound){value, precedence};
}

static bool within_limit(__int128 value) { return value >= -MAX_EXTENT && value <= MAX_EXTENT; }

/* Updates `dense` and `ascending` for a piece whose lowest byte is at `low`. */
static void add_order(struct layout *layout, const struct piece *piece, __int128 low, bool first) {
    const struct layout *type = piece->type;
    int64_t item_span = type->high - type->low, block_span = (piece->items - 1) * type->extent + item_span;
    layout->dense &= type->dense && (piece->items == 1 || type->extent == type->size) &&
                     (piece->blocks == 1 || piece->stride == block_span) && (first || low == layout->high);
    layout->ascending &= type->ascending && (piece->items == 1 || type->extent >= item_span) &&
                         (piece->blocks == 1 || piece->stride >= block_span) &&
                         (first || low >= layout->high);
}

/* Adds a piece to the layout's size and bounds. Returns false if the piece is invalid or too large. */
static bool add_piece(struct layout *layout, const struct piece *piece, struct bound *lower,
                      struct bound *upper) {
    const struct layout *type = piece->type;
    if (!type || piece->blocks < 0 || piece->items < 0 || type->depth >= MAX_TYPE_DEPTH)
        return false;
    layout->depth = MAX(layout->depth, type->depth + 1);
    __int128 items = (__int128)piece->blocks * piece->items;
    if (items == 0)
        return true;
    __int128 across = (__int128)(piece->blocks - 1) * piece->stride,
             along = (__int128)(piece->items - 1) * type->extent;
    __int128 least = piece->displacement + MIN(across, 0) + MIN(along, 0);
    __int128 most = piece->displacement + MAX(across, 0) + MAX(along, 0);
    if (!within_limit(items) || !within_limit(layout->size + items * type->size) ||
        !within_limit(least + MIN(type->low, type->lower_bound)) ||
        !within_limit(most + MAX(type->high, type->extent)))
        return false;
    widen(lower, least + type->lower_bound, type->fixed_lower, -1);
    widen(upper, most + type->lower_bound + type->extent, type->fixed_upper, 1);
    if (type->size == 0)
        return true;
    bool first = layout->size == 0;
    add_order(layout, piece, least + type->low, first);
    layout->low = first ? least + type->low : MIN(layout->low, least + type->low);
    layout->high = first ? most + type->high : MAX(layout->high, most + type->high);
    layout->unit = first || layout->unit == type->unit ? type->unit : 0;
    layout->element = layout->unit && (first || layout->element == type->element) ? type->element : NULL;
    layout->padded |= type->padded;
    layout->size += items * type->size;
    return true;
}

struct layout *layout_measure(struct layout *layout) {
    struct bound lower = {0}, upper = {0};
    layout->dense = layout->ascending = true;
    layout->depth = 1;
    for (size_t i = 0; i < layout->piece_count; i++)
        if (!add_piece(layout, &layout->pieces[i], &lower, &upper)) {
            cached_free(layout);
            return NULL;
        }
    layout->lower_bound = lower.value;
    layout->extent = upper.value - lower.value;
    layout->fixed_lower = lower.precedence == 2;
    layout->fixed_upper = upper.precedence == 2;
    return layout;
}

struct layout *layout_define(struct layout *layout) {
    if (!layout)
        return NULL;
    layout->id = event_new_handle();
    struct event definition = {.operation = OPERATION_verbatim_type, .field[FIELD_HANDLE] = layout->id};
    event_add(&definition, ROLE_LOWER_BOUND, layout->lower_bound);
    event_add(&definition, ROLE_EXTENT, layout->extent);
    int64_t *value = event_add_list(&definition, ROLE_PIECES, 5 * layout->piece_count);
    for (struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count; piece++) {
        *value++ = piece->displacement;
        *value++ = piece->blocks;
        *value++ = piece->stride;
        *value++ = piece->items;
        *value++ = layout_hold(piece->type)->id;
    }
    event_define(&definition);
    return layout;
}

struct layout *layout_hold(struct layout *layout) {
    if (layout)
        layout->references++;
    return layout;
}

NOINLINE static void destroy(struct layout *layout) {
    event_undefine(layout->id);
    for (size_t i = 0; i < layout->piece_count; i++)
        layout_release(layout->pieces[i].type);
    cached_free(layout);
}

void layout_release(struct layout *layout) {
    if (!layout)
        return;
    layout->references--;
    if (layout->references <= 0)
        destroy(layout);
}
