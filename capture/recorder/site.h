/* The places in the program that make calls. */
#ifndef VERBATIM_SITE_H
#define VERBATIM_SITE_H

#include "recorder.h"

struct site {
    uint32_t id; /* 0 for a place inside a language binding */
    uintptr_t address;
    int64_t uses;
    ptrdiff_t caller_slot; /* in a binding: words from a wrapper's frame to the program's return address */
};

/* The site that a wrapper was called from, looking through the library's Fortran bindings. */
struct site *site_find(uintptr_t return_address, const void *frame);

#endif
