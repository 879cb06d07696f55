/* What kernels keep in their device's own memory, where their atomics are fast and can be trusted. */
#ifndef VERBATIM_ATOMICS_DEVICE_STATE_H
#define VERBATIM_ATOMICS_DEVICE_STATE_H
#pragma GCC system_header

#include "program.h"

namespace verbatim_atomics {

enum { POLLING_THREADS = 1 << 18 };

struct DeviceState {
    verbatim_log *log;
    uint64_t capacity;
    verbatim_ranges ranges; /* a copy of the recorder's */
    unsigned long long admitted, cursor;
    unsigned long long files[VERBATIM_FILES];
    uint64_t last_reads[POLLING_THREADS];
};

} // namespace verbatim_atomics

#endif
