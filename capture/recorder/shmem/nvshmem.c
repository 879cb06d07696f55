#include <stdio.h>

#include "vendors.h"

struct dialect nvshmem_dialect(void) {
    static char name[64] = "NVSHMEM";
    void (*get_version)(int *, int *, int *) = abi_find("nvshmemx_vendor_get_version_info");
    if (get_version) {
        int major, minor, patch;
        get_version(&major, &minor, &patch);
        snprintf(name, sizeof name, "NVSHMEM %d.%d.%d", major, minor, patch);
    }
    return (struct dialect){.name = name,
                            .vendor = VENDOR_CUDA,
                            .knows_constants = true,
                            .comparisons = {COMPARISON_EQ, COMPARISON_NE, COMPARISON_GT, COMPARISON_LE,
                                            COMPARISON_LT, COMPARISON_GE},
                            .signal_set = 9,
                            .signal_add = 10,
                            .my_pe = abi_find("nvshmem_my_pe"),
                            .n_pes = abi_find("nvshmem_n_pes"),
                            .team_n_pes = abi_find("nvshmem_team_n_pes"),
                            .team_translate_pe = abi_find("nvshmem_team_translate_pe"),
                            .team_world = 0,
                            .team_size = sizeof(int32_t)};
}
