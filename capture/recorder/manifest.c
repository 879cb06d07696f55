#include "manifest.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "../abi/abi.h"
#include "allocation.h"
#include "journal_writer.h"
#include "module.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Whether an environment variable is a library's setting that is safe to record. */
static bool is_setting(const char *variable) {
    static const char *const prefixes[] = {"UCX_",
                                           "UCC_",
                                           "FI_",
                                           "OMPI_MCA_",
                                           "MPICH_",
                                           "MPIR_CVAR_",
                                           "I_MPI_",
                                           "MV2_",
                                           "MVP_",
                                           "PSM2_",
                                           "PSM3_",
                                           "HSA_",
                                           "HIP_VISIBLE_",
                                           "ROCR_",
                                           "CUDA_VISIBLE_",
                                           "CUDA_MPS_",
                                           "VERBATIM_DEVICE_",
                                           "SHMEM_",
                                           "NVSHMEM_",
                                           "ROCSHMEM_",
                                           "NCCL_",
                                           "RCCL_",
                                           "VERBATIM_DATA",
                                           "VERBATIM_BUDGET"};
    /* Launchers pass credentials in variables with the same prefixes. */
    static const char *const secrets[] = {"KEY",        "SECRET", "TOKEN",        "PASSW",
                                          "CREDENTIAL", "AUTH",   "precondition", "_uri"};
    const char *url = strstr(variable, "://");
    if (url && strchr(url, '@')) /* it has a user's name, and perhaps a password */
        return false;
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(variable, "="), variable);
    for (size_t i = 0; i < LENGTH(secrets); i++)
        if (strcasestr(name, secrets[i]))
            return false;
    for (size_t i = 0; i < LENGTH(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static void note_job(void) {
    static const char *const names[] = {"SLURM_JOB_ID", "SLURM_STEP_ID", "PALS_APID", "PMIX_NAMESPACE",
                                        "PMI_SPAWNED",  "FLUX_JOB_ID",   "PBS_JOBID"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (getenv(names[i]))
            journal_note("job", "%s=%s", names[i], getenv(names[i]));
}

bool manifest_expected_rank(int *rank, int *size) {
    static const char *const names[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                           {"PMI_RANK", "PMI_SIZE"},
                                           {"PALS_RANKID", "PMI_SIZE"},
                                           {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                           {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};
    for (size_t i = 0; i < LENGTH(names); i++) {
        const char *rank_text = getenv(names[i][0]), *size_text = getenv(names[i][1]);
        if (!rank_text || !size_text)
            continue;
        *rank = atoi(rank_text);
        *size = atoi(size_text);
        if (*rank >= 0 && *rank < *size)
            return true;
    }
    return false;
}

/* A rank that dies while the library starts is known only by what its launcher says. */
static void note_expected_rank(void) {
    int rank, size;
    if (manifest_expected_rank(&rank, &size)) {
        journal_note("rank", "%d", rank);
        journal_note("size", "%d", size);
    }
}

/* Writes a note for each NUL-separated string in a small file. */
static void note_file(const char *key, const char *path) {
    static char text[8192];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[MAX(length, 0)] = 0;
    for (ssize_t at = 0; at < length; at += strlen(text + at) + 1)
        journal_note(key, "%s", text + at);
}

void manifest_describe_process(void) {
    struct utsname system;
    uname(&system);
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    journal_note("clock_offset", "%ld", wall.tv_sec * 1000000000 + wall.tv_nsec - recorder_clock());
    journal_note("host", "%s", system.nodename);
    journal_note("kernel", "%s %s %s", system.sysname, system.release, system.machine);
    journal_note("pid", "%d", getpid());
    journal_note("parent_pid", "%d", getppid());
    if (getenv("VERBATIM_LAUNCH"))
        journal_note("launch", "%s", getenv("VERBATIM_LAUNCH"));
    note_file("clock", "/proc/sys/kernel/random/boot_id");
    note_file("argument", "/proc/self/cmdline");
    note_job();
    note_expected_rank();
    for (char **variable = environ; *variable; variable++)
        if (is_setting(*variable))
            journal_note("setting", "%s", *variable);
}

/* The C library's fegetround lies in libm, which not every job has loaded. */
static bool rounds_to_nearest(void) {
#if defined(__x86_64__)
    return (__builtin_ia32_stmxcsr() >> 13 & 3) == 0;
#elif defined(__aarch64__)
    return (__builtin_aarch64_get_fpcr() >> 22 & 3) == 0;
#else
    return true;
#endif
}

void manifest_note_rounding(void) {
    static bool noted;
    if (!noted && !rounds_to_nearest()) {
        noted = true;
        journal_note("directed_rounding", "%s", "");
    }
}

static void note_module(const struct module *module) {
    journal_note("module", "%s=%s", module->build_id, module->path);
}

void manifest_describe_software(void) {
    module_each(note_module);
    vendor_search();
    allocation_drop_freed();
    const char *(*ucx_version)(void) = abi_find("ucp_get_version_string");
    if (ucx_version)
        journal_note("library", "UCX=%s", ucx_version());
    uint32_t (*fabric_version)(void) = abi_find("fi_version");
    if (fabric_version)
        journal_note("library", "libfabric=%u.%u", fabric_version() >> 16, fabric_version() & 0xffff);
}

void manifest_describe_gpu(enum vendor_id id, int ordinal) {
    static uint64_t described[VENDOR_COUNT];
    struct vendor *vendor = vendor_running(id);
    if (!vendor || ordinal < 0 || ordinal >= 64 || described[id] >> ordinal & 1)
        return;
    described[id] |= 1ul << ordinal;
    char name[256] = "", bus[32] = "", driver[32];
    int version = 0;
    struct vendor_scope scope;
    vendor_enter(vendor, &scope);
    vendor->device_name(name, sizeof name - 1, ordinal);
    vendor->device_bus(bus, sizeof bus - 1, ordinal);
    vendor->version(&version);
    vendor_leave(&scope);
    vendor->format_version(version, driver, sizeof driver);
    journal_note("gpu", "%d\t%s\t%s\t%s\t%s", ordinal, vendor->name, driver, bus, name);
    note_file("gpu_kernel_driver",
              id == VENDOR_CUDA ? "/sys/module/nvidia/version" : "/sys/module/amdgpu/version");
}
