/* Queries to HSA, the runtime under HIP, for what HIP cannot tell. They leave HIP's last error alone. */
#ifndef VERBATIM_DEVICE_HSA_H
#define VERBATIM_DEVICE_HSA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Looks up HSA's functions. If those are missing, the functions below give a safe default. */
void hsa_bind(void);

/* False only if HSA is known not to have been initialised. */
bool hsa_may_be_running(void);

bool hsa_accesses_pageable_memory(void);

struct hsa_allocation {
    uintptr_t start;
    size_t size;
    bool on_host;
    char bus[16]; /* its GPU's PCI address up to the dot, as hipDeviceGetPCIBusId spells it; or empty */
};

/* Returns false for memory that HSA does not know. */
bool hsa_describe(uintptr_t address, struct hsa_allocation *allocation);

#endif
