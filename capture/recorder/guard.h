/* The handler of SIGSEGV and SIGBUS that lets guarded_copy fail. The program never meets it. Whenever the
 * program asks about one of these signals, sets its action or gets it, the handler first puts the program's
 * own action back. So the kernel runs that action, with its flags, stack and mask, and we imitate nothing. */
#ifndef VERBATIM_GUARD_H
#define VERBATIM_GUARD_H

#include "guarded_copy.h"

/* guarded_copy under the handler. It also returns false if the handler could not be relied on. */
bool guard_gather(void *to, const struct runs *list, size_t count);

/* Removes the handler until the next copy, which first checks everything again. Call it where signals may be
 * changed in ways that we do not see. It needs no lock. */
void guard_withdraw(void);

#endif
