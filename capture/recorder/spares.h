/* Memory for what a program makes many of: calls, operations, allocations and datatypes. A block that is
 * given back serves the next of its size, so a loop soon stops calling malloc. */
#ifndef VERBATIM_SPARES_H
#define VERBATIM_SPARES_H

#include "recorder.h"

/* These fail the recorder if there is no memory. */
void *spare_take(size_t size);
void *spare_take_zeroed(size_t count, size_t size);

void spare_keep(void *memory);

static inline void spare_give(void *memory) {
    if (memory)
        spare_keep(memory);
}

#endif
