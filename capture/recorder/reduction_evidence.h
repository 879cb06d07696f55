/* What is kept of a reduction's operand and result when their bytes are not: a few elements, and a sketch. */
#ifndef VERBATIM_REDUCTION_EVIDENCE_H
#define VERBATIM_REDUCTION_EVIDENCE_H

#include "../sketch/sketch.h"
#include "buffer.h"

enum { REDUCTION_KEPT_WHOLE = 256 }; /* bytes that are not worth sketching */

/* Its method is SKETCH_NONE if there is none for the type and the operator. */
struct sketch_kind reduction_kind(const struct layout *type, enum operator operator);

/* As the operation begins: copies the operand, if the result is to be compared with it. */
void reduction_keep_operand(const struct buffer *source, struct buffer *destination);

void reduction_write_evidence(const struct buffer *buffer, unsigned marks);

#endif
