// What the files of the stand-in RCCL share. Each pair of ranks has a queue of messages in each direction, as
// files in RCCL_STAND_IN_DIR, and every call is made of those.
#pragma once

#include <rccl/rccl.h>

#include <atomic>
#include <functional>
#include <string>
#include <vector>

using Bytes = std::string;

struct Factor {
    const void *on_device;
    Bytes value;
};

struct ncclComm {
    std::string name;
    int rank, size, device;
    bool blocks = true;
    int children = 0;
    std::vector<long> sent = std::vector<long>(size), received = sent;
    std::vector<Factor> factors = {};
    std::atomic<ncclResult_t> state = ncclSuccess;
    std::atomic<bool> aborted = false;

    void send(int peer, const Bytes &message);
    // As in the real library, a message of another size makes it wait for good. Once aborted it gives junk.
    Bytes receive(int peer, size_t length);
};

// All the sends of a group come before its receives, so that none waits for another.
struct Task {
    ncclComm *comm;
    hipStream_t stream;
    std::function<void()> send, receive;
};

ncclResult_t submit(Task task, bool is_collective);

size_t size_of(ncclDataType_t type);
// Multiplies each element by a factor of its type, or by a number that is rounded to that type.
void scale(Bytes &values, ncclDataType_t type, const Bytes &factor);
void scale_down(Bytes &values, ncclDataType_t type, int divisor);
void combine(Bytes &into, const Bytes &from, ncclDataType_t type, ncclRedOp_t op);
