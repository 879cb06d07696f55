/* Checksums of an MPI-IO access, one for each cell, which is an aligned range of the file; see
 * docs/trace-format.md. The sums of disjoint bytes add up, however the accesses divided the bytes. */
#ifndef VERBATIM_FILE_SUMS_H
#define VERBATIM_FILE_SUMS_H

#include "file_view.h"

/* A zeroed struct holds no sums. */
struct file_sums {
    bool taken;
    int64_t length; /* of the bytes that they cover */
    int64_t cell_size, count;
    uint64_t *cells;
};

/* Sums the first `length` bytes of a buffer at the offsets that they have in a view, from `start` on. On a
 * failure, sums->taken is false. */
void file_sums_take(struct file_sums *sums, const struct file_view *view, int64_t start,
                    const struct segment *buffer, int64_t length, enum trust trust);

/* Writes the sums, if they were taken, and frees them. */
void file_sums_write(struct file_sums *sums, int64_t owner);

#endif
