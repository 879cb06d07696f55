/* Maps the bytes of an MPI-IO view to offsets in its file: copies of the filetype follow each other from
 * the displacement on (MPI 4.1, section 14.3). A `start` is a position in bytes within the view, or
 * UNKNOWN_OFFSET. */
#ifndef VERBATIM_FILE_VIEW_H
#define VERBATIM_FILE_VIEW_H

#include "pack.h"

struct file_view {
    int64_t displacement;            /* or UNKNOWN_OFFSET */
    struct layout *etype, *filetype; /* NULL if not known */
    enum representation representation;
};

/* Replaces a view, which may be zeroed, and holds its types. */
void file_view_set(struct file_view *view, int64_t displacement, struct layout *etype,
                   struct layout *filetype, enum representation representation);
void file_view_copy(struct file_view *to, const struct file_view *from);
void file_view_release(struct file_view *view);

bool file_view_is_contiguous(const struct file_view *view);

/* Moves a start by so many etypes. */
int64_t file_view_advance(const struct file_view *view, int64_t start, int64_t etypes);

/* Returns the file offset after the last byte of a range of the view. It is UNKNOWN_OFFSET if the range is
 * empty or its offsets do not ascend. */
int64_t file_view_end_offset(const struct file_view *view, int64_t start, int64_t length);

/* These accept only a range for which file_view_end_offset is known. The second counts its bytes before a
 * file offset. */
int64_t file_view_offset(const struct file_view *view, int64_t start);
int64_t file_view_bytes_below(const struct file_view *view, int64_t start, int64_t length, int64_t offset);
bool file_view_walk(const struct file_view *view, int64_t start, int64_t length, pack_visitor *visit,
                    void *context);

/* The start of the first etype that begins after the last byte of a file of that size. */
int64_t file_view_end(const struct file_view *view, int64_t size);

#endif
