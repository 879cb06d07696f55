/* A program that puts words all over a window changes a block with each, and whole blocks soon spend
 * the budget. So once half of it is gone, a window snapshot keeps only the words that changed, where it can.
 */
#ifndef VERBATIM_PATCH_H
#define VERBATIM_PATCH_H

#include "evidence.h"

bool patches_wanted(void);

/* Takes a copy of a block whose bytes the trace now has. The snapshot describes that one block. */
void patch_remember(const struct journal_snapshot *block, const unsigned char *bytes);

/* Writes how a block differs from what it held when it had the earlier digest, or returns false. */
bool patch_write(const struct journal_snapshot *block, const unsigned char *bytes, uint64_t earlier);

#endif
