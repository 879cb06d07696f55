/* A layer beneath the recorder that makes one operation of a healthy library go wrong. The workload says
 * which. */
#ifndef INJECT_H
#define INJECT_H

#include <stdbool.h>
#include <stddef.h>

enum number { DOUBLES, FLOATS, LONGS, INTS };

static inline size_t number_size(enum number type) { return type == DOUBLES || type == LONGS ? 8 : 4; }

/* The next operation that this process makes gets the fault that $FAULT names. `place` picks its element. */
void inject_next(enum number type, unsigned place);

/* For the layer itself. */

/* How a write is to be made instead. */
struct write {
    const void *source;
    size_t size;
    ptrdiff_t shift;
    int times;
};

struct write inject_into_write(const void *source, size_t size);

/* A destination is damaged once the library has filled it. */
void inject_before_read(void *destination, size_t size);
void inject_after_read(void);

#endif
