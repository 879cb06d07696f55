/* A buffer that is given as a list of addresses and lengths. */
#ifndef VERBATIM_IO_VECTOR_H
#define VERBATIM_IO_VECTOR_H

#include <sys/uio.h>

#include "layout.h"

/* Returns the buffer as one segment, with a reference to its type. The type is NULL if the list cannot be
 * read. */
struct segment io_vector_segment(const struct iovec *parts, int64_t count);

/* The same for parts whose lengths count items of a type. */
struct segment io_vector_of_items(const struct iovec *parts, int64_t count, struct layout *type);

#endif
