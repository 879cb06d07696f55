/* The handler of SIGSEGV and SIGBUS that lets recoverable_copy fail. The program never meets it. Whenever the
 * program asks about one of these signals, sets its action or gets it, the handler first puts the program's
 * own action back. So the kernel runs that action, with its flags, stack and mask, and we imitate nothing. */
#ifndef VERBATIM_FAULT_HANDLER_H
#define VERBATIM_FAULT_HANDLER_H

#include "recoverable_copy.h"

/* recoverable_copy under the handler. It also returns false if the handler could not be relied on. */
bool fault_handler_gather(void *to, const struct runs *list, size_t count);
bool fault_handler_probe(uintptr_t address);
bool fault_handler_copy(void *to, uintptr_t from, size_t length);

/* A recorder that is built with a sanitizer must copy what the program may be freeing or writing, since only
 * the copy is hidden from that. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

/* Runs a function that reads a range in place, and ends it at a fault there. So it must do nothing that
 * cannot be left half done, and make no safe copy. Returns whether it ran to its end. */
bool fault_handler_read(uintptr_t start, size_t length, void (*read)(void *), void *context);

/* Removes the handler until the next copy, which first checks everything again. Call it where signals may be
 * changed in ways that we do not see. It needs no lock. */
void fault_handler_withdraw(void);

#endif
