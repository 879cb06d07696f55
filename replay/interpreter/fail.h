#ifndef VERBATIM_FAIL_H
#define VERBATIM_FAIL_H

/* Says why the program cannot go on, and ends it with status 2. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define LENGTH(array) (sizeof(array) / sizeof *(array))

#endif
