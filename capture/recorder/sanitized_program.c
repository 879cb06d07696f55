/* Lets a program that was built with a sanitizer run under the recorder.
 *
 * A sanitizer replaces memcpy and memcmp with versions that end the job if they touch a red zone, freed
 * memory or bytes that another thread is writing. The recorder reads all of those on purpose. So the linker's
 * --wrap sends its own calls here, and they go on to the C library's versions. */
#include <dlfcn.h>
#include <string.h>

#include "loader/dynamic.h"
#include "recorder.h"

extern __typeof__(memcpy) __real_memcpy;
extern __typeof__(memcmp) __real_memcmp;

static __typeof__(&memcpy) copy = __real_memcpy;
static __typeof__(&memcmp) compare = __real_memcmp;

void *__wrap_memcpy(void *to, const void *from, size_t length) { return copy(to, from, length); }
int __wrap_memcmp(const void *a, const void *b, size_t length) { return compare(a, b, length); }

#ifdef FIRST_GLIBC
/* A sanitizer's definitions have no version, so dlvsym passes over them. The first version of memcpy is a
 * slow one for old programs, and memmove is the same code as the current one. */
__attribute__((constructor)) static void bypass_sanitizer(void) {
    copy = dlvsym(RTLD_DEFAULT, "memmove", FIRST_GLIBC) ?: copy;
    compare = dlvsym(RTLD_DEFAULT, "memcmp", FIRST_GLIBC) ?: compare;
}
#endif

/* AddressSanitizer refuses to start after a preloaded library, in case that library replaces malloc. This
 * one does not, so the check is turned off. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
