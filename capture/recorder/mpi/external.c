/* MPI_Pack_external and MPI_Unpack_external (MPI 4.1, sections 5.3 and 14.5.2). The recorder converts the
 * source itself, and records the result as SIDE_COMPARE: what the destination should hold. */
#include <stdlib.h>
#include <string.h>

#include "../../digest.h"
#include "../pack.h"
#include "mpi.h"

/* The largest buffer that is converted, and the largest whose bytes are always kept; and the pieces after
 * which a walk over a datatype gives up. */
enum { LARGEST = 256 << 20, ALWAYS_KEPT = 256, MOST_STEPS = 1 << 22 };

/* The size in external32 of an element's value, or of each half of a complex one; or -1 if it is not
 * defined. */
static int64_t external_value_size(const struct element *element, int64_t size) {
    if (strcmp(element->name, "MPI_LONG") == 0 || strcmp(element->name, "MPI_UNSIGNED_LONG") == 0)
        return 4;
    /* Libraries disagree on wide characters, and the standard's table has no fixed size for the others. */
    bool is_open = strcmp(element->name, "MPI_WCHAR") == 0 || strncmp(element->name, "MPI_F90_", 8) == 0 ||
                   element->shape == SHAPE_WITH_INT || element->shape == SHAPE_TWIN;
    return is_open ? -1 : element->shape == SHAPE_COMPLEX ? size / 2 : size;
}

static int64_t external_size(const struct layout *layout, int *steps) {
    if (layout->size == 0)
        return 0;
    if (layout->piece_count == 0) {
        const struct element *element = layout->element;
        return external_value_size(element, layout->size) * (element->shape == SHAPE_COMPLEX ? 2 : 1);
    }
    int64_t size = 0;
    for (const struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count; piece++) {
        int64_t inner = ++*steps > MOST_STEPS ? -1 : external_size(piece->type, steps);
        if (inner < 0)
            return -1;
        size += piece->blocks * piece->items * inner;
    }
    return size;
}

int64_t mpi_external_size(const struct layout *layout) {
    int steps = 0;
    return external_size(layout, &steps);
}

struct conversion {
    bool packs;
    bool is_exact; /* false once a value is out of range or rounded, which the standard leaves open */
    unsigned char *native, *external; /* the position of the next value in each buffer */
};

typedef unsigned __int128 wide;

/* Whether a number is zero or normal. `head` is its sign and exponent. */
static bool is_ordinary(wide head, wide significand) {
    return (head & 0x7fff) != 0x7fff && ((head & 0x7fff) != 0 || significand == 0);
}

/* external32 stores long double as IEEE binary128. Both formats have a sign and 15 bits of exponent, but
 * x87's significand has an explicit leading bit, and 63 more. */
static wide x87_to_quadruple(struct conversion *c, wide x87) {
    wide head = x87 >> 64 & 0xffff;
    c->is_exact &= (x87 >> 63 & 1) == ((head & 0x7fff) != 0) && is_ordinary(head, (uint64_t)x87);
    return head << 112 | (x87 & INT64_MAX) << 49;
}

static wide quadruple_to_x87(struct conversion *c, wide quadruple) {
    wide head = quadruple >> 112, leading = (head & 0x7fff) != 0;
    c->is_exact &= (quadruple & ((1ul << 49) - 1)) == 0 && is_ordinary(head, quadruple << 16);
    return head << 64 | leading << 63 | (quadruple >> 49 & INT64_MAX);
}

static wide extended_from_32_bits(const struct element *element, wide value) {
    return element->class == CLASS_SIGNED ? (uint64_t)(int32_t)value : (uint32_t)value;
}

/* Converts one value between the native form, which is little-endian, and external32, which is big-endian. */
static void convert_value(struct conversion *c, const struct element *element, int size, int external_size) {
    wide value = 0;
    for (int i = 0; i < (c->packs ? size : external_size); i++)
        value = value << 8 | (c->packs ? c->native[size - 1 - i] : c->external[i]);
    if (element->class == CLASS_EXTENDED)
        value = c->packs ? x87_to_quadruple(c, value) : quadruple_to_x87(c, value);
    else if (size != external_size && c->packs)
        c->is_exact &= value == extended_from_32_bits(element, value);
    else if (size != external_size)
        value = extended_from_32_bits(element, value);
    else if (element->class == CLASS_LOGICAL)
        c->is_exact &= value <= 1;
    for (int i = 0; i < (c->packs ? external_size : size); i++, value >>= 8)
        *(c->packs ? &c->external[external_size - 1 - i] : &c->native[i]) = value;
    c->native += size;
    c->external += external_size;
}

static void convert(struct conversion *c, const struct layout *layout, int64_t items) {
    if (layout->size == 0)
        return;
    if (layout->piece_count == 0) {
        const struct element *element = layout->element;
        int values = element->shape == SHAPE_COMPLEX ? 2 : 1;
        int external_size = external_value_size(element, layout->size);
        for (int64_t i = 0; i < items * values; i++)
            convert_value(c, element, layout->size / values, external_size);
        return;
    }
    for (int64_t item = 0; item < items; item++)
        for (const struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count;
             piece++)
            convert(c, piece->type, piece->blocks * piece->items);
}

static int64_t position(const struct call *call) {
    int64_t value;
    word pointer = call_argument(call, ROLE_POSITION);
    return memory_copy(&value, pointer, sizeof value) ? value : -1;
}

static bool packs(const struct call *call) { return call->operation->variant == VARIANT_PACK; }

static enum budget_kind budget_for(int64_t size) {
    return size <= ALWAYS_KEPT ? BUDGET_SAMPLES : BUDGET_PAYLOADS;
}

static void describe(struct call *call) {
    struct transfer *transfer = call->transfer = transfer_create();
    struct buffer *typed = &transfer->buffers[packs(call) ? SIDE_SEND : SIDE_RECV],
                  *packed = &transfer->buffers[packs(call) ? SIDE_RECV : SIDE_SEND];
    mpi_set_buffer(typed, call, typed->side);
    mpi_set_buffer(packed, call, packed->side);
    bool is_known = typed->first.type && mpi_representation(call) == REPRESENTATION_EXTERNAL32;
    int64_t start = position(call), item = is_known ? mpi_external_size(typed->first.type) : -1, size = 0;
    bool fits = item >= 0 && start >= 0 && !__builtin_mul_overflow(item, typed->first.count, &size) &&
                size <= mpi_scalar(call, ROLE_SIZE) - start;
    event_add(&call->event, ROLE_POSITION, start);
    packed->first = (struct segment){packed->first.address + start, size, fits ? mpi_type_byte() : NULL};
    /* A library that packs too much writes beyond the buffer described here. The position that it returns
     * shows that. */
    transfer->writes_unseen = true;
    transfer_describe(transfer, &call->event);
    transfer->buffers[SIDE_RECV].budget = budget_for(transfer->buffers[SIDE_RECV].size);
}

static void append(void *context, const void *bytes, int64_t length) {
    unsigned char **end = context;
    *end = (unsigned char *)memcpy(*end, bytes, length) + length;
}

static void write_expected(const struct call *call, unsigned char *given, unsigned char *expected) {
    const struct buffer *source = &call->transfer->buffers[SIDE_SEND],
                        *destination = &call->transfer->buffers[SIDE_RECV];
    unsigned char *end = given;
    if (!pack_read(&source->first, 0, source->size, TRUST_IN_USE, append, &end))
        return;
    const struct segment *typed = packs(call) ? &source->first : &destination->first;
    struct conversion c = {packs(call), true, packs(call) ? given : expected, packs(call) ? expected : given};
    convert(&c, typed->type, typed->count);
    if (c.is_exact)
        transfer_keep_value(source->owner, SIDE_COMPARE, expected, destination->size,
                            budget_for(destination->size));
}

static void enter(struct call *call) {
    mpi_post(call);
    int64_t from = call->transfer->buffers[SIDE_SEND].size, to = call->transfer->buffers[SIDE_RECV].size;
    bool is_wanted = recorder.level != LEVEL_NONE && recorder_wants_size(to);
    unsigned char *room =
        is_wanted && MIN(from, to) > 0 && MAX(from, to) <= LARGEST ? malloc(from + to) : NULL;
    if (room)
        write_expected(call, room, room + from);
    free(room);
}

static void leave(struct call *call) {
    const struct buffer *packed = &call->transfer->buffers[packs(call) ? SIDE_RECV : SIDE_SEND];
    size_t length;
    int64_t end = *event_list(&call->event, ROLE_POSITION, &length) + packed->size;
    if (call->result == 0 && !packed->unknown && position(call) != end)
        mpi_write_answer(call->event.seq, QUESTION_POSITION, position(call), end);
    mpi_posted(call);
}

const struct handler mpi_convert_handler = {.describe = describe, .enter = enter, .exit = leave};
