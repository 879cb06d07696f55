/* The handler of SIGSEGV and SIGBUS that turns a fault in the recorder's own reads into a failed copy.
 *
 * The program never sees this handler. Whenever the program queries or sets the action of one of these
 * signals, or gets one, the handler is first withdrawn: the program's own action is put back. So the
 * kernel runs that action with its flags, stack and mask, and nothing needs to be emulated. */
#ifndef VERBATIM_FAULT_HANDLER_H
#define VERBATIM_FAULT_HANDLER_H

#include "recoverable_copy.h"

/* These run the functions of recoverable_copy.h under the handler. They also return false if the handler
 * cannot be relied on at present. */
bool fault_handler_gather(void *to, const struct runs *list, size_t count);
bool fault_handler_probe(uintptr_t address);
bool fault_handler_copy(void *to, uintptr_t from, size_t length);

/* A recorder that is built with a sanitizer must not read in place what the program may be freeing or
 * writing. Only recoverable_copy is hidden from the sanitizer. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

/* Runs a function that reads a range in place, and jumps out of it if that faults. So the function must do
 * nothing that cannot be left half done, and must not call safe_copy. Returns whether it ran to its end. */
bool fault_handler_read(uintptr_t start, size_t length, void (*read)(void *), void *context);

/* Removes the handler until the next copy, which first checks the actions and the mask again. Call it
 * where those may have changed without our wrappers seeing it. It needs no lock. */
void fault_handler_withdraw(void);

#endif
