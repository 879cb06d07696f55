/* HSA, the runtime under HIP, for what HIP cannot tell. Asking it leaves HIP's last error alone. */
#ifndef VERBATIM_DEVICE_HSA_H
#define VERBATIM_DEVICE_HSA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Finds its functions. The others answer without them too. */
void hsa_bind(void);

/* False only if it is known not to have been started. */
bool hsa_may_be_running(void);

bool hsa_accesses_pageable_memory(void);

struct hsa_allocation {
    uintptr_t start;
    size_t size;
    bool on_host;
    char bus[16]; /* its GPU's, as hipDeviceGetPCIBusId spells it up to the dot; or empty */
};

/* False for memory that it does not know. */
bool hsa_describe(uintptr_t address, struct hsa_allocation *allocation);

#endif
