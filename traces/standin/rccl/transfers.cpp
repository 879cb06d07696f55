// The calls that move data, and the faults that FAULTY injects into them.
#include "library.hpp"

#include <cstdlib>
#include <cstring>

namespace {

constexpr int EVERYONE = -1, FIRST_FACTOR = ncclAvg + 1;

bool is_faulty(const char *fault, const ncclComm *comm) {
    const char *rank = getenv("FAULTY_RANK");
    return strcmp(getenv("FAULTY") ?: "", fault) == 0 && (!rank || atoi(rank) == comm->rank);
}

// FAULTY_BIT counts from the middle 32-bit word.
void flip(Bytes &bytes) {
    int bit = atoi(getenv("FAULTY_BIT") ?: "0");
    bytes[(bytes.size() / 8 * 4 + bit / 8) % bytes.size()] ^= 1 << bit % 8;
}

Bytes read(const void *from, size_t at, size_t length) {
    return Bytes(static_cast<char *>(standInView(from)) + at, length);
}

void write(ncclComm *comm, void *to, size_t at, Bytes bytes) {
    if (is_faulty("flip-bit", comm))
        flip(bytes);
    if (is_faulty("drop-tail", comm))
        bytes.resize(bytes.size() - std::min<size_t>(bytes.size(), 4));
    memcpy(static_cast<char *>(standInView(to)) + at, bytes.data(), bytes.size());
}

template <class Visit> void for_each_rank(const ncclComm *comm, int which, Visit visit) {
    for (int rank = 0; rank < comm->size; rank++)
        if (which == EVERYONE || which == rank)
            visit(rank);
}

bool includes(int which, const ncclComm *comm) { return which == EVERYONE || which == comm->rank; }

bool is_valid(ncclDataType_t type, int root, const ncclComm *comm) {
    return type < ncclNumTypes && root >= EVERYONE && root < comm->size;
}

// Each sender gives each receiver a block. A side that steps has a block for each peer.
ncclResult_t copy(RCCL_BUFFERS, int senders, bool source_steps, int receivers, bool destination_steps,
                  RCCL_WHERE) {
    if (!is_valid(type, std::max(senders, receivers), comm))
        return ncclInvalidArgument;
    size_t length = count * size_of(type);
    auto send = [=] {
        if (includes(senders, comm))
            for_each_rank(comm, receivers, [=](int peer) {
                comm->send(peer, read(from, source_steps * peer * length, length));
            });
    };
    auto receive = [=] {
        if (includes(receivers, comm))
            for_each_rank(comm, senders, [=](int peer) {
                write(comm, to, destination_steps * peer * length, comm->receive(peer, length));
            });
    };
    return count == 0 ? ncclSuccess : submit({comm, stream, send, receive}, true);
}

ncclResult_t reduce(RCCL_BUFFERS, ncclRedOp_t op, int receivers, bool scatters, RCCL_WHERE) {
    if (!is_valid(type, receivers, comm) || op >= FIRST_FACTOR + int(comm->factors.size()))
        return ncclInvalidArgument;
    size_t length = count * size_of(type);
    bool divides = op == ncclAvg && !is_faulty("average-is-sum", comm);
    Factor factor = op >= FIRST_FACTOR ? comm->factors[op - FIRST_FACTOR] : Factor{};
    auto operand_for = [=](int peer) {
        Bytes operand = read(from, scatters * peer * length, length);
        if (op >= FIRST_FACTOR)
            scale(operand, type, factor.on_device ? read(factor.on_device, 0, size_of(type)) : factor.value);
        if (divides && type >= ncclFloat16)
            scale_down(operand, type, comm->size);
        if (is_faulty("flip-operand", comm))
            flip(operand);
        return operand;
    };
    auto send = [=] {
        for_each_rank(comm, receivers, [=](int peer) { comm->send(peer, operand_for(peer)); });
    };
    auto receive = [=] {
        if (!includes(receivers, comm))
            return;
        Bytes result = comm->receive(0, length);
        for (int peer = 1; peer < comm->size; peer++)
            combine(result, comm->receive(peer, length), type, op);
        if (divides && type < ncclFloat16)
            scale_down(result, type, comm->size);
        write(comm, to, 0, result);
    };
    return count == 0 ? ncclSuccess : submit({comm, stream, send, receive}, true);
}

} // namespace

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *factor, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
    *op = ncclRedOp_t(FIRST_FACTOR + comm->factors.size());
    comm->factors.push_back(residence == ncclScalarDevice ? Factor{factor, {}}
                                                          : Factor{nullptr, read(factor, 0, size_of(type))});
    return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
    if (op + 1 == FIRST_FACTOR + int(comm->factors.size()))
        comm->factors.pop_back();
    return ncclSuccess;
}

ncclResult_t ncclAllReduce(RCCL_BUFFERS, ncclRedOp_t op, RCCL_WHERE) {
    return reduce(from, to, count, type, op, EVERYONE, false, comm, stream);
}
ncclResult_t ncclReduce(RCCL_BUFFERS, ncclRedOp_t op, int root, RCCL_WHERE) {
    return reduce(from, to, count, type, op, root, false, comm, stream);
}
ncclResult_t ncclReduceScatter(RCCL_BUFFERS, ncclRedOp_t op, RCCL_WHERE) {
    return reduce(from, to, count, type, op, EVERYONE, true, comm, stream);
}
ncclResult_t ncclBroadcast(RCCL_BUFFERS, int root, RCCL_WHERE) {
    return copy(from, to, count, type, root, false, EVERYONE, false, comm, stream);
}
ncclResult_t ncclAllGather(RCCL_BUFFERS, RCCL_WHERE) {
    return copy(from, to, count, type, EVERYONE, false, EVERYONE, true, comm, stream);
}
ncclResult_t ncclGather(RCCL_BUFFERS, int root, RCCL_WHERE) {
    return copy(from, to, count, type, EVERYONE, false, root, true, comm, stream);
}
ncclResult_t ncclScatter(RCCL_BUFFERS, int root, RCCL_WHERE) {
    return copy(from, to, count, type, root, true, EVERYONE, false, comm, stream);
}
ncclResult_t ncclAllToAll(RCCL_BUFFERS, RCCL_WHERE) {
    return copy(from, to, count, type, EVERYONE, true, EVERYONE, true, comm, stream);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, RCCL_WHERE) {
    return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, RCCL_WHERE) {
    if (peer < 0 || !is_valid(type, peer, comm))
        return ncclInvalidArgument;
    return submit({comm, stream, [=] { comm->send(peer, read(from, 0, count * size_of(type))); }, [] {}},
                  false);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, RCCL_WHERE) {
    if (peer < 0 || !is_valid(type, peer, comm))
        return ncclInvalidArgument;
    return submit(
        {comm, stream, [] {}, [=] { write(comm, to, 0, comm->receive(peer, count * size_of(type))); }},
        false);
}

// As in RCCL, it is made of calls that a preloaded library sees.
ncclResult_t ncclAllToAllv(const void *from, const size_t *send_counts, const size_t *send_offsets, void *to,
                           const size_t *receive_counts, const size_t *receive_offsets, ncclDataType_t type,
                           RCCL_WHERE) {
    ncclGroupStart();
    for (int peer = 0; peer < comm->size; peer++) {
        ncclSend(static_cast<const char *>(from) + send_offsets[peer] * size_of(type), send_counts[peer],
                 type, peer, comm, stream);
        ncclRecv(static_cast<char *>(to) + receive_offsets[peer] * size_of(type), receive_counts[peer], type,
                 peer, comm, stream);
    }
    return ncclGroupEnd();
}
