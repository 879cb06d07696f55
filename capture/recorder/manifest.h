/* Writes what the manifest says of a process and its software. */
#ifndef VERBATIM_MANIFEST_H
#define VERBATIM_MANIFEST_H

#include "device/vendor.h"

void manifest_describe_process(void);

/* What the launcher's variables say, if they say anything. */
bool manifest_expected_rank(int *rank, int *size);

/* Notes the loaded modules. Libraries load their transports while they start, so call it after. */
void manifest_describe_software(void);

/* Notes a GPU, the first time. */
void manifest_describe_gpu(enum vendor_id vendor, int ordinal);

/* Notes it if this thread rounds up, down or to zero, as the library will then do in its reductions. */
void manifest_note_rounding(void);

#endif
