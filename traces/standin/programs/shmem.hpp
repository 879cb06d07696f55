// One spelling for rocSHMEM and, under nvcc, NVSHMEM. The macros leave each call's site in the program.
#pragma once

#include "runtime.hpp"

#ifdef __NVCC__
#include <nvshmem.h>
#include <nvshmemx.h>
#include <string>
#include <unistd.h>

#define SHMEM(name) nvshmem_##name
#define ON_STREAM(name) nvshmemx_##name##_on_stream
#define IN_KERNEL(name) nvshmemx_##name##_block
#define CONSTANT(name) NVSHMEM_##name

// There is no launcher: PE and PES give the numbers, and the unique id travels in the file ID_FILE.
inline void start_shmem() {
    int pe = atoi(getenv("PE"));
    std::string path = getenv("ID_FILE");
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    FILE *file;
    if (pe == 0) {
        nvshmemx_get_uniqueid(&id);
        file = fopen((path + ".new").c_str(), "w");
        fwrite(&id, sizeof id, 1, file);
        fclose(file);
        rename((path + ".new").c_str(), path.c_str());
    } else {
        while (!(file = fopen(path.c_str(), "r")))
            usleep(1000);
        if (fread(&id, sizeof id, 1, file) != 1)
            exit(1);
        fclose(file);
    }
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(pe, atoi(getenv("PES")), &id, &attributes);
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes))
        exit(1);
}

inline void end_shmem() { nvshmem_finalize(); }

#else
#include <rocshmem/rocshmem.hpp>

#define SHMEM(name) rocshmem::rocshmem_##name
#define ON_STREAM(name) rocshmem::rocshmem_##name##_on_stream
#define IN_KERNEL(name) rocshmem::rocshmem_##name##_wg
#define CONSTANT(name) rocshmem::ROCSHMEM_##name

inline void start_shmem() { rocshmem::rocshmem_init(); }
inline void end_shmem() { rocshmem::rocshmem_finalize(); }
#endif
