// Communicators, their queues, and groups.
#include "library.hpp"

#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <random>
#include <thread>
#include <unistd.h>
#include <utility>

namespace {

thread_local int depth;
thread_local std::vector<Task> group;

std::string path_of(const ncclComm &comm, int from, int to, long number) {
    return std::string(getenv("RCCL_STAND_IN_DIR") ?: "/tmp") + "/" + comm.name + "-" + std::to_string(from) +
           "-" + std::to_string(to) + "-" + std::to_string(number);
}

void launch(const std::vector<Task> &tasks) {
    std::map<std::pair<int, hipStream_t>, std::vector<Task>> by_stream;
    for (const Task &task : tasks)
        by_stream[{task.comm->device, task.stream}].push_back(task);
    int current;
    hipGetDevice(&current);
    for (auto &[place, own] : by_stream) {
        hipSetDevice(place.first);
        hip_stand_in::launch(place.second, [own = own] {
            for (const Task &task : own)
                task.send();
            for (const Task &task : own)
                task.receive();
        });
    }
    hipSetDevice(current);
}

// A communicator that does not block launches late, so that evidence which is enqueued at once is wrong every
// time.
ncclResult_t end_group() {
    std::vector<Task> tasks = std::exchange(group, {});
    if (tasks.empty() || tasks[0].comm->blocks)
        return launch(tasks), ncclSuccess;
    for (const Task &task : tasks)
        task.comm->state = ncclInProgress;
    std::thread([tasks] {
        usleep(2000);
        launch(tasks);
        for (const Task &task : tasks)
            task.comm->state = ncclSuccess;
    }).detach();
    return ncclInProgress;
}

ncclComm *child_of(const ncclComm &parent, const std::string &suffix, int rank, int size) {
    return new ncclComm{parent.name + "." + suffix, rank, size, parent.device, parent.blocks};
}

} // namespace

void ncclComm::send(int peer, const Bytes &message) {
    std::string path = path_of(*this, rank, peer, sent[peer]++), draft = path + "~";
    int file = open(draft.c_str(), O_WRONLY | O_CREAT, 0600);
    if (write(file, message.data(), message.size()) != ssize_t(message.size()) || close(file) ||
        rename(draft.c_str(), path.c_str()))
        abort();
}

Bytes ncclComm::receive(int peer, size_t length) {
    std::string path = path_of(*this, peer, rank, received[peer]++);
    for (Bytes message(length + 1, 0); !aborted; usleep(100)) {
        int file = open(path.c_str(), O_RDONLY);
        if (file < 0)
            continue;
        size_t got = read(file, message.data(), message.size());
        close(file);
        if (got == length)
            return unlink(path.c_str()), message.substr(0, length);
    }
    return Bytes(length, 0x55);
}

ncclResult_t submit(Task task, bool is_collective) {
    if (is_collective && task.comm->size == 1)
        return launch({task}), ncclSuccess;
    group.push_back(task);
    return depth > 0 ? ncclSuccess : end_group();
}

ncclResult_t ncclGroupStart() { return depth++, ncclSuccess; }
ncclResult_t ncclGroupEnd() {
    return depth == 0 ? ncclInvalidUsage : --depth > 0 ? ncclSuccess : end_group();
}

ncclResult_t ncclGetVersion(int *version) { return *version = 22707, ncclSuccess; }

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    std::random_device random;
    *id = {};
    snprintf(id->internal, sizeof id->internal, "rccl-%x%x", random(), random());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
    if (rank < 0 || rank >= size)
        return ncclInvalidArgument;
    *comm = new ncclComm{id.internal, rank, size, 0, !config || config->blocking != 0};
    hipGetDevice(&(*comm)->device);
    return (*comm)->blocks ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int size, ncclUniqueId id, int rank) {
    return ncclCommInitRankConfig(comm, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitAll(ncclComm_t *comms, int size, const int *devices) {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    hipInit(0);
    for (int rank = 0; rank < size; rank++)
        comms[rank] = new ncclComm{id.internal, rank, size, devices ? devices[rank] : rank};
    return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made, ncclConfig_t *) {
    std::string split = std::to_string(++comm->children);
    ncclComm side_channel{comm->name + ".split" + split, comm->rank, comm->size, 0};
    int own[] = {color, key}, others[2], rank = 0, size = 0;
    for (int peer = 0; peer < comm->size; peer++)
        side_channel.send(peer, Bytes(reinterpret_cast<char *>(own), sizeof own));
    for (int peer = 0; peer < comm->size; peer++) {
        memcpy(others, side_channel.receive(peer, sizeof others).data(), sizeof others);
        size += others[0] == color;
        rank += others[0] == color && std::pair(others[1], peer) < std::pair(key, comm->rank);
    }
    *made = color == NCCL_SPLIT_NOCOLOR ? nullptr
                                        : child_of(*comm, split + "c" + std::to_string(color), rank, size);
    return ncclSuccess;
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int *excluded, int count, ncclComm_t *made, ncclConfig_t *,
                            int) {
    int below = std::count_if(excluded, excluded + count, [&](int rank) { return rank < comm->rank; });
    *made = child_of(*comm, "without" + std::to_string(*excluded), comm->rank - below, comm->size - count);
    return ncclSuccess;
}

// Tasks that are still to run refer to it, so it is never freed.
ncclResult_t ncclCommDestroy(ncclComm_t) { return ncclSuccess; }

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    comm->aborted = true;
    hipDeviceSynchronize();
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
    return *state = comm->state, ncclSuccess;
}

// As in the real library, this reaches a function of its own through the dynamic linker.
ncclResult_t ncclCommCount(ncclComm_t comm, int *size) {
    ncclResult_t state;
    ncclCommGetAsyncError(comm, &state);
    *size = comm->size;
    return state == ncclInProgress ? ncclInvalidArgument : state;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) { return *rank = comm->rank, ncclSuccess; }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) { return *device = comm->device, ncclSuccess; }
