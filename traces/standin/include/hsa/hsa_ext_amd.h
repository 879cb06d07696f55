/* The part of HSA that the stand-in runtime has, with HSA's own names, values and layouts. For C and C++. */
#ifndef HSA_STAND_IN_EXT_AMD_H
#define HSA_STAND_IN_EXT_AMD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The stand-in's handles need no query: 0 is the host's agent and pool, and n + 1 are those of device n. */
typedef struct {
    uint64_t handle;
} hsa_agent_t, hsa_amd_memory_pool_t;

typedef struct {
    uint32_t size;
    int type;
    void *agentBaseAddress, *hostBaseAddress;
    size_t sizeInBytes;
    void *userData;
    hsa_agent_t agentOwner;
} hsa_amd_pointer_info_t;

int hsa_system_get_info(int attribute, void *value);
int hsa_agent_get_info(hsa_agent_t agent, int attribute, void *value);
int hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t bytes, uint32_t flags, void **pointer);
int hsa_amd_memory_pool_free(void *pointer);
int hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *info, void *(*allocate)(size_t),
                         uint32_t *agent_count, hsa_agent_t **agents);

#ifdef __cplusplus
}
#endif

#endif
