/* The part of NCCL's and RCCL's interface that the stand-in has. */
#ifndef RCCL_STAND_IN_H
#define RCCL_STAND_IN_H

#include <hip/hip_runtime_api.h>
#include <limits.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RCCL_STAND_IN 1
#define NCCL_SPLIT_NOCOLOR -1
#define NCCL_SHRINK_DEFAULT 0

typedef struct ncclComm *ncclComm_t;
typedef struct {
    char internal[128];
} ncclUniqueId;

typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
} ncclConfig_t;
#define NCCL_CONFIG_INITIALIZER                                                                              \
    { sizeof(ncclConfig_t), 0xcafebeef, 22707, INT_MIN }

typedef enum { ncclSuccess, ncclInvalidArgument = 4, ncclInvalidUsage, ncclInProgress = 7 } ncclResult_t;
typedef enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclMaxRedOp = INT_MAX } ncclRedOp_t;
typedef enum { ncclScalarDevice, ncclScalarHostImmediate } ncclScalarResidence_t;
typedef enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat = ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes
} ncclDataType_t;

ncclResult_t ncclGetVersion(int *version);
ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config);
ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made, ncclConfig_t *config);
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *made, ncclConfig_t *config,
                            int flags);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state);
ncclResult_t ncclCommCount(ncclComm_t comm, int *size);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *factor, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

#define RCCL_BUFFERS const void *from, void *to, size_t count, ncclDataType_t type
#define RCCL_WHERE ncclComm_t comm, hipStream_t stream
ncclResult_t ncclAllReduce(RCCL_BUFFERS, ncclRedOp_t op, RCCL_WHERE);
ncclResult_t ncclReduce(RCCL_BUFFERS, ncclRedOp_t op, int root, RCCL_WHERE);
ncclResult_t ncclReduceScatter(RCCL_BUFFERS, ncclRedOp_t op, RCCL_WHERE);
ncclResult_t ncclBroadcast(RCCL_BUFFERS, int root, RCCL_WHERE);
ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, RCCL_WHERE);
ncclResult_t ncclAllGather(RCCL_BUFFERS, RCCL_WHERE);
ncclResult_t ncclGather(RCCL_BUFFERS, int root, RCCL_WHERE);
ncclResult_t ncclScatter(RCCL_BUFFERS, int root, RCCL_WHERE);
ncclResult_t ncclAllToAll(RCCL_BUFFERS, RCCL_WHERE);
ncclResult_t ncclAllToAllv(const void *from, const size_t *send_counts, const size_t *send_offsets, void *to,
                           const size_t *receive_counts, const size_t *receive_offsets, ncclDataType_t type,
                           RCCL_WHERE);
ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, RCCL_WHERE);
ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, RCCL_WHERE);

#ifdef __cplusplus
}
#endif

#endif
