/* Writes what the manifest says of a process and its software. */
#ifndef VERBATIM_MANIFEST_H
#define VERBATIM_MANIFEST_H

#include "device/vendor.h"

void manifest_describe_process(void);

/* Gets the rank and the job's size from the launcher's environment variables. Returns false if they are
 * not set. */
bool manifest_expected_rank(int *rank, int *size);

/* Notes the loaded modules. Call it after a library has started, since that is when it loads its
 * transports. */
void manifest_describe_software(void);

/* Notes a GPU, the first time. */
void manifest_describe_gpu(enum vendor_id vendor, int ordinal);

/* Notes if this thread rounds up, down or to zero, as the library will then do in its reductions. */
void manifest_note_rounding(void);

#endif
