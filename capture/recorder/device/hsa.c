#include "hsa.h"

#include <stdio.h>

#include "vendor.h"

enum {
    NOT_INITIALIZED = 0x100b,
    SYSTEM_VERSION_MAJOR = 0,
    SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT = 0x202,
    AGENT_DEVICE = 17,
    AGENT_BDFID = 0xa006,
    AGENT_DOMAIN = 0xa00f,
    DEVICE_CPU = 0,
    POINTER_UNKNOWN = 0,
};

struct pointer_info {
    uint32_t size_of_this, type;
    uintptr_t on_agent, on_host;
    size_t size;
    void *user_data;
    uint64_t owner;
};

static int (*system_info)(int, void *);
static int (*agent_info)(uint64_t, int, void *);
static int (*pointer_info)(uintptr_t, struct pointer_info *, void *, void *, void *);

void hsa_bind(void) {
    system_info = vendor_find("hsa_system_get_info");
    agent_info = vendor_find("hsa_agent_get_info");
    pointer_info = vendor_find("hsa_amd_pointer_info");
}

bool hsa_may_be_running(void) {
    uint64_t version;
    return !system_info || system_info(SYSTEM_VERSION_MAJOR, &version) != NOT_INITIALIZED;
}

/* HIP gives this same answer as hipDeviceAttributePageableMemoryAccess. If HSA gives none, yes is the safe
 * one. */
bool hsa_accesses_pageable_memory(void) {
    bool accessible = true;
    if (system_info)
        system_info(SYSTEM_SVM_ACCESSIBLE_BY_DEFAULT, &accessible);
    return accessible;
}

bool hsa_describe(uintptr_t address, struct hsa_allocation *allocation) {
    struct pointer_info info = {.size_of_this = sizeof info};
    bool answered = agent_info && pointer_info && pointer_info(address, &info, NULL, NULL, NULL) == 0;
    if (!answered || info.type == POINTER_UNKNOWN)
        return false;
    *allocation = (struct hsa_allocation){.start = info.on_agent, .size = info.size};
    uint32_t device, domain, location;
    if (agent_info(info.owner, AGENT_DEVICE, &device) != 0)
        return true; /* its GPU is hidden from this process */
    allocation->on_host = device == DEVICE_CPU;
    bool located = !allocation->on_host && agent_info(info.owner, AGENT_DOMAIN, &domain) == 0 &&
                   agent_info(info.owner, AGENT_BDFID, &location) == 0;
    if (located)
        snprintf(allocation->bus, sizeof allocation->bus, "%04x:%02x:%02x.", domain, location >> 8 & 0xff,
                 location >> 3 & 0x1f);
    return true;
}
