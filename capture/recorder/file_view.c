#include "file_view.h"

/* No file is larger, so sums of a few offsets cannot overflow. */
#define LARGEST_FILE ((__int128)1 << 56)

void file_view_set(struct file_view *view, int64_t displacement, struct layout *etype,
                   struct layout *filetype, enum representation representation) {
    struct file_view earlier = *view;
    *view = (struct file_view){displacement, layout_hold(etype), layout_hold(filetype), representation};
    file_view_release(&earlier);
}

void file_view_copy(struct file_view *to, const struct file_view *from) {
    file_view_set(to, from->displacement, from->etype, from->filetype, from->representation);
}

void file_view_release(struct file_view *view) {
    layout_release(view->etype);
    layout_release(view->filetype);
}

bool file_view_is_contiguous(const struct file_view *view) {
    return view->filetype && segment_is_dense(&(struct segment){0, 2, view->filetype});
}

int64_t file_view_advance(const struct file_view *view, int64_t start, int64_t etypes) {
    if (start == UNKNOWN_OFFSET || !view->etype)
        return UNKNOWN_OFFSET;
    __int128 moved = start + (__int128)etypes * view->etype->size;
    return moved >= 0 && moved <= LARGEST_FILE ? (int64_t)moved : UNKNOWN_OFFSET;
}

bool file_view_walk(const struct file_view *view, int64_t start, int64_t length, pack_visitor *visit,
                    void *context) {
    struct segment copies = {view->displacement, (start + length - 1) / view->filetype->size + 1,
                             view->filetype};
    return pack_walk(&copies, start, length, visit, context);
}

static bool note_offset(void *context, struct runs runs, bool extended) {
    (void)extended;
    *(int64_t *)context = runs.start;
    return false;
}

int64_t file_view_offset(const struct file_view *view, int64_t start) {
    int64_t offset = 0;
    file_view_walk(view, start, 1, note_offset, &offset);
    return offset;
}

int64_t file_view_end_offset(const struct file_view *view, int64_t start, int64_t length) {
    const struct layout *type = view->filetype;
    bool is_known = start != UNKNOWN_OFFSET && view->displacement != UNKNOWN_OFFSET && type;
    if (!is_known || length <= 0 || type->size == 0 || !type->ascending || type->low < 0)
        return UNKNOWN_OFFSET;
    int64_t last_copy = (start + length - 1) / type->size;
    bool copies_ascend = last_copy == 0 || type->extent >= type->high - type->low;
    if (!copies_ascend || view->displacement + (__int128)last_copy * type->extent + type->high > LARGEST_FILE)
        return UNKNOWN_OFFSET;
    return file_view_offset(view, start + length - 1) + 1;
}

int64_t file_view_bytes_below(const struct file_view *view, int64_t start, int64_t length, int64_t offset) {
    if (file_view_offset(view, start + length - 1) < offset)
        return length;
    int64_t below = 0;
    for (int64_t above = length - 1; below < above;) {
        int64_t middle = below + (above - below) / 2;
        if (file_view_offset(view, start + middle) < offset)
            below = middle + 1;
        else
            above = middle;
    }
    return below;
}

int64_t file_view_end(const struct file_view *view, int64_t size) {
    const struct layout *type = view->filetype;
    if (!view->etype || view->etype->size == 0 || !type || type->extent < MAX(type->size, 1))
        return UNKNOWN_OFFSET;
    int64_t enough = (MAX(size - view->displacement, 0) / type->extent + 1) * type->size;
    if (file_view_end_offset(view, 0, enough) == UNKNOWN_OFFSET)
        return UNKNOWN_OFFSET;
    int64_t unit = view->etype->size;
    return (file_view_bytes_below(view, 0, enough, size) + unit - 1) / unit * unit;
}
