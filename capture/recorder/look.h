/* The owner's looks at the memory that it exposes to its peers. */
#ifndef VERBATIM_LOOK_H
#define VERBATIM_LOOK_H

#include "allocation.h"

enum { LOOK_NO_WINDOW = 0, LOOK_EVERY_WINDOW = -1 };

/* Looks at one window or at all, and at the others too if that is cheap. */
void look_at(int64_t window);

/* Whether to take a look that a stream will carry out, at a cost in bytes that the host could read. */
bool look_afford_later(const struct allocation *region, int64_t cost);

#endif
