/* Builds the layout of each derived datatype from its constructor's arguments, by the standard's
 * definitions. */
#include "mpi.h"

enum { LARGEST_ALIGNMENT = 32 };
enum distribution { BLOCK, CYCLIC, UNDISTRIBUTED };

static struct layout *old_type(const struct call *call, int64_t index) {
    return mpi_type(call_takes(call, ROLE_OLD_TYPES)
                        ? abi_handle_at(call_argument(call, ROLE_OLD_TYPES), index)
                        : abi_handle(call_argument(call, ROLE_OLD_TYPE)));
}

/* Whether the standard leaves the type's bounds open, or libraries are known to read it differently. That
 * is so if a part is empty or has a negative extent, or if explicit bounds are mixed with derived ones. */
static bool has_open_bounds(const struct layout *layout) {
    for (const struct piece *piece = layout->pieces; piece < layout->pieces + layout->piece_count; piece++) {
        const struct layout *type = piece->type;
        if (piece->blocks == 0 || piece->items == 0 || type->size == 0 || type->extent < 0 ||
            type->fixed_lower != layout->fixed_lower || type->fixed_upper != layout->fixed_upper)
            return true;
    }
    return layout->size == 0 || layout->fixed_lower != layout->fixed_upper;
}

/* Takes the bounds that the library reports where it is free to choose them: if they differ from ours only
 * by alignment padding after the data, or if they are open. Otherwise ours stay, and a query that
 * contradicts them is recorded as wrong. */
static void adopt_library_bounds(struct layout *layout, const struct call *call) {
    intptr_t lower_bound, extent;
    if (ABI_CALL(Type_get_extent, mpi_handle_at(call, ROLE_HANDLE), (word)&lower_bound, (word)&extent) != 0)
        return;
    bool is_padding = lower_bound == layout->lower_bound && extent - layout->extent < LARGEST_ALIGNMENT &&
                      extent >= (layout->fixed_upper ? layout->extent : layout->high - lower_bound);
    if (is_padding || has_open_bounds(layout)) {
        layout->lower_bound = lower_bound;
        layout->extent = extent;
    }
}

/* Handles the contiguous, vector, indexed and struct constructors. Each gives one piece, or one for each
 * item of its arrays. */
static struct layout *construct_blocks(const struct call *call) {
    bool listed = call_takes(call, ROLE_LENGTH);
    int64_t count = listed ? mpi_scalar(call, ROLE_LENGTH) : 1;
    if (count > MAX_LIST_LENGTH / 5)
        return NULL;
    struct layout *layout = layout_begin(count);
    for (int64_t i = 0; i < count; i++) {
        struct piece *piece = &layout->pieces[i];
        piece->type = old_type(call, i);
        int64_t scale = call->operation->variant == VARIANT_BLOCKS && piece->type ? piece->type->extent : 1;
        piece->displacement = listed ? mpi_item(call, ROLE_OFFSETS, i) * scale : 0;
        piece->blocks = call_takes(call, ROLE_COUNT) ? mpi_scalar(call, ROLE_COUNT) : 1;
        piece->stride = mpi_scalar(call, ROLE_STRIDE) * scale;
        piece->items = call_takes(call, ROLE_BLOCK_LENGTHS) ? mpi_item(call, ROLE_BLOCK_LENGTHS, i)
                                                            : mpi_scalar(call, ROLE_BLOCK_LENGTH);
    }
    layout = layout_measure(layout);
    if (layout)
        adopt_library_bounds(layout, call);
    return layout_define(layout);
}

/* Builds a layout whose bounds are set explicitly, as by MPI_Type_create_resized. */
static struct layout *with_bounds(const struct piece *pieces, size_t count, int64_t lower_bound,
                                  int64_t extent) {
    struct layout *layout = layout_begin(count);
    for (size_t i = 0; i < count; i++)
        layout->pieces[i] = pieces[i];
    layout = layout_measure(layout);
    if (!layout)
        return NULL;
    layout->lower_bound = lower_bound;
    layout->extent = extent;
    layout->fixed_lower = layout->fixed_upper = true;
    return layout_define(layout);
}

/* The coordinate of a darray's rank along an axis. The process grid is always in row-major order. */
static int64_t grid_coordinate(const struct call *call, int64_t axis) {
    int64_t rank = mpi_scalar(call, ROLE_RANK);
    for (int64_t later = mpi_scalar(call, ROLE_LENGTH) - 1; later > axis; later--)
        rank /= mpi_item(call, ROLE_SUBSIZES, later);
    return rank % mpi_item(call, ROLE_SUBSIZES, axis);
}

/* Selects this process's rows along one axis of a darray, in two pieces: its whole blocks, and then a last
 * block that the array's end cuts short. */
static struct layout *distribute_axis(const struct call *call, int64_t axis, struct layout *row,
                                      int64_t size) {
    int64_t processes = mpi_item(call, ROLE_SUBSIZES, axis),
            block = mpi_item(call, ROLE_DISTRIBUTION_ARGS, axis);
    enum distribution distribution = mpi_item(call, ROLE_DISTRIBUTIONS, axis);
    if (distribution == UNDISTRIBUTED)
        block = size;
    else if (block == 0)
        block = distribution == CYCLIC ? 1 : (size + processes - 1) / processes;
    if (block <= 0)
        return NULL;
    int64_t first = grid_coordinate(call, axis) * block, cycle = processes * block;
    int64_t whole = size - first >= block ? (size - first - block) / cycle + 1 : 0,
            rest = first + whole * cycle;
    struct piece pieces[] = {{first * row->extent, whole, cycle * row->extent, block, row},
                             {rest * row->extent, 1, 0, MAX(size - rest, 0), row}};
    return with_bounds(pieces, 2, 0, size * row->extent);
}

/* Builds a subarray or a darray one axis at a time, from the one that varies fastest. The type built so
 * far is a row, from whose copies the next axis selects. */
static struct layout *construct_array(const struct call *call) {
    int64_t axes = mpi_scalar(call, ROLE_LENGTH);
    struct layout *row = layout_hold(old_type(call, 0));
    for (int64_t i = 0; row && i < axes; i++) {
        int64_t axis = mpi_scalar(call, ROLE_ORDER) ? i : axes - 1 - i,
                size = mpi_item(call, ROLE_SIZES, axis);
        struct layout *selected;
        if (call->operation->variant == VARIANT_DARRAY) {
            selected = distribute_axis(call, axis, row, size);
        } else {
            struct piece piece = {mpi_item(call, ROLE_STARTS, axis) * row->extent, 1, 0,
                                  mpi_item(call, ROLE_SUBSIZES, axis), row};
            selected = with_bounds(&piece, 1, 0, size * row->extent);
        }
        layout_release(row);
        row = selected;
    }
    return row;
}

struct layout *mpi_construct_type(const struct call *call) {
    switch (call->operation->variant) {
    case VARIANT_DUPLICATE:
        return layout_hold(old_type(call, 0));
    case VARIANT_RESIZED:
        return with_bounds(&(struct piece){0, 1, 0, 1, old_type(call, 0)}, 1,
                           mpi_scalar(call, ROLE_LOWER_BOUND), mpi_scalar(call, ROLE_EXTENT));
    case VARIANT_SUBARRAY:
    case VARIANT_DARRAY:
        return construct_array(call);
    default:
        return construct_blocks(call);
    }
}
