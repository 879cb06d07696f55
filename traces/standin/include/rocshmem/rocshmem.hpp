// The host interface of rocSHMEM 3.6, with its own names and values, for the stand-in library.
#pragma once

#include <hip/hip_runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>

struct ompi_communicator_t;

namespace rocshmem {

enum { ROCSHMEM_SUCCESS, ROCSHMEM_ERROR };
enum { ROCSHMEM_SIGNAL_SET, ROCSHMEM_SIGNAL_ADD };
enum { ROCSHMEM_CMP_EQ, ROCSHMEM_CMP_NE, ROCSHMEM_CMP_GT, ROCSHMEM_CMP_GE, ROCSHMEM_CMP_LT, ROCSHMEM_CMP_LE };
enum { ROCSHMEM_INIT_WITH_MPI_COMM, ROCSHMEM_INIT_WITH_UNIQUEID };
enum {
    ROCSHMEM_THREAD_SINGLE,
    ROCSHMEM_THREAD_FUNNELED,
    ROCSHMEM_THREAD_WG_FUNNELED,
    ROCSHMEM_THREAD_SERIALIZED,
    ROCSHMEM_THREAD_MULTIPLE
};

using rocshmem_team_t = uint64_t *;
using rocshmem_uniqueid_t = std::array<uint8_t, 128>;

// rocSHMEM 2's has no tag, and so gives every function that takes it another symbol.
#ifdef ROCSHMEM_STAND_IN_2
#define rocshmem_ctx
#endif
typedef struct rocshmem_ctx {
    void *ctx_opaque, *team_opaque;
} rocshmem_ctx_t;
#undef rocshmem_ctx

struct rocshmem_team_config_t {
    int num_contexts;
};

struct rocshmem_init_attr_t {
    int32_t rank, nranks;
    rocshmem_uniqueid_t uid;
    void *mpi_comm;
};

inline namespace host {
extern rocshmem_team_t ROCSHMEM_TEAM_WORLD, ROCSHMEM_TEAM_SHARED;
}
const rocshmem_team_t ROCSHMEM_TEAM_INVALID = nullptr;

void rocshmem_barrier_all_on_stream(hipStream_t stream);
void rocshmem_quiet_on_stream(hipStream_t stream);
void rocshmem_sync_all_on_stream(hipStream_t stream);
void rocshmem_alltoallmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes_per_pe,
                                    hipStream_t stream);
void rocshmem_broadcastmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes,
                                     int root, hipStream_t stream);
void rocshmem_getmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t stream);
void rocshmem_putmem_on_stream(void *dest, const void *source, size_t bytes, int pe, hipStream_t stream);
void rocshmem_putmem_signal_on_stream(void *dest, const void *source, size_t bytes, uint64_t *word,
                                      uint64_t signal, int operation, int pe, hipStream_t stream);
void rocshmem_signal_wait_until_on_stream(uint64_t *word, int comparison, uint64_t value, hipStream_t stream);
// These two do not go through the dispatch table.
void rocshmem_barrier_on_stream(rocshmem_team_t team, hipStream_t stream);
void rocshmem_team_sync_on_stream(rocshmem_team_t team, hipStream_t stream);
int rocshmem_fcollectmem_on_stream(rocshmem_team_t team, void *dest, const void *source, size_t bytes,
                                   hipStream_t stream);

// For kernels. The real ones are device code, which nothing on the host can intercept.
void rocshmem_putmem_wg(void *dest, const void *source, size_t bytes, int pe);
void rocshmem_putmem_signal_wg(void *dest, const void *source, size_t bytes, uint64_t *word, uint64_t signal,
                               int operation, int pe);

void rocshmem_init();
void rocshmem_init(ompi_communicator_t *comm);
int rocshmem_init_thread(int requested, int *provided, ompi_communicator_t *comm);
int rocshmem_init_attr(unsigned flags, rocshmem_init_attr_t *attributes);
int rocshmem_get_uniqueid(rocshmem_uniqueid_t *id);
int rocshmem_set_attr_uniqueid_args(int rank, int ranks, rocshmem_uniqueid_t *id,
                                    rocshmem_init_attr_t *attributes);
void rocshmem_finalize();
void rocshmem_global_exit(int status);
int rocshmem_my_pe();
int rocshmem_n_pes();

void *rocshmem_malloc(size_t bytes);
void *rocshmem_calloc(size_t count, size_t size);
void *rocshmem_align(size_t alignment, size_t bytes);
void rocshmem_free(void *pointer);
void *rocshmem_ptr(const void *pointer, int pe);

int rocshmem_ctx_create(int64_t options, rocshmem_ctx_t *context);
void rocshmem_ctx_destroy(rocshmem_ctx_t context);
int rocshmem_team_my_pe(rocshmem_team_t team);
int rocshmem_team_n_pes(rocshmem_team_t team);
int rocshmem_team_translate_pe(rocshmem_team_t from, int pe, rocshmem_team_t to);
int rocshmem_team_split_strided(rocshmem_team_t parent, int start, int stride, int size,
                                const rocshmem_team_config_t *config, long config_mask,
                                rocshmem_team_t *team);
void rocshmem_team_destroy(rocshmem_team_t team);

void rocshmem_barrier_all();
void rocshmem_sync_all();
void rocshmem_barrier(rocshmem_team_t team);
void rocshmem_team_sync(rocshmem_team_t team);
void rocshmem_fence();
void rocshmem_quiet();
void rocshmem_ctx_fence(rocshmem_ctx_t context);
void rocshmem_ctx_quiet(rocshmem_ctx_t context);
// Its active set must be all PEs.
void rocshmem_ctx_int_broadcast(rocshmem_ctx_t context, int *dest, const int *source, int count, int root,
                                int start, int log_stride, int size, long *sync);

#define ROCSHMEM_CALL(result, name, parameters, arguments, body)                                             \
    result rocshmem_##name parameters;                                                                       \
    result rocshmem_ctx_##name(rocshmem_ctx_t context, ROCSHMEM_UNWRAP parameters);
#define ROCSHMEM_LOCAL_CALL(result, name, parameters, body) result rocshmem_##name parameters;
#include "calls.def"

} // namespace rocshmem
