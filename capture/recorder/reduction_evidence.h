/* What is kept of a reduction's operand and result when their bytes are not: a few elements, and a sketch. */
#ifndef VERBATIM_REDUCTION_EVIDENCE_H
#define VERBATIM_REDUCTION_EVIDENCE_H

#include "../sketch/sketch.h"
#include "buffer.h"

enum { REDUCTION_KEPT_WHOLE = 256 }; /* up to so many bytes are kept rather than sketched */

/* Returns how to sketch a type under an operator. The method is SKETCH_NONE if there is no way. */
struct sketch_kind reduction_kind(const struct layout *type, enum operator operator);

/* Copies the operand as the operation begins, if the result will be compared with it, as for a maximum. */
void reduction_keep_operand(const struct buffer *source, struct buffer *destination);

/* Pays for keeping a longer buffer whole, from the budget for sketches, if no sketch would do as well.
 * Returns whether it did. */
bool reduction_afford_whole(const struct buffer *buffer);

void reduction_write_evidence(const struct buffer *buffer, unsigned marks);

#endif
