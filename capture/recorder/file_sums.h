/* The sums by file range of docs/trace-format.md. Those of disjoint bytes add up, however the bytes were cut
 * up. */
#ifndef VERBATIM_FILE_SUMS_H
#define VERBATIM_FILE_SUMS_H

#include "file_view.h"

/* A zeroed one has none. */
struct file_sums {
    bool taken;
    int64_t length; /* of the bytes that they cover */
    int64_t cell_size, count;
    uint64_t *cells;
};

/* Sums the first bytes of a buffer, as they lie in a view from `start` on. It takes none if it cannot. */
void file_sums_take(struct file_sums *sums, const struct file_view *view, int64_t start,
                    const struct segment *buffer, int64_t length, enum trust trust);

/* Writes them, if they were taken, and frees them. */
void file_sums_write(struct file_sums *sums, int64_t owner);

#endif
