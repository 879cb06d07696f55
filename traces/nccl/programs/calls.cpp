// Every call of NCCL and RCCL that moves data, and the mistakes that programs make with them.
#include "job.hpp"

#include <dlfcn.h>
#include <thread>

static const size_t LARGE = setting("LARGE", 70000); // elements

static Bytes from_each(int key, size_t count, size_t skip = 0) {
    Bytes all;
    for (int peer = 0; peer < ranks; peer++)
        all += pattern(key + peer, skip + count).substr(skip);
    return all;
}

static void copy_collectives(size_t count, size_t offset) {
    int root = ranks - 1;
    Buffer own(pattern(rank, count), offset), each(pattern(100 + rank, ranks * count), offset),
        one(count, offset), all(ranks * count, offset);
    NCCL(ncclBroadcast(own.start, one.start, count, ncclUint8, root, world, stream));
    one.expect("Broadcast", pattern(root, count));
    NCCL(ncclAllGather(own.start, all.start, count, ncclUint8, world, stream));
    all.expect("AllGather", from_each(0, count));
    NCCL(ncclAllToAll(each.start, all.start, count, ncclUint8, world, stream));
    all.expect("AllToAll", from_each(100, count, rank * count));
    NCCL(ncclScatter(each.start, one.start, count, ncclUint8, root, world, stream));
    one.expect("Scatter", pattern(100 + root, ranks * count).substr(rank * count, count));
    NCCL(ncclGather(own.start, rank == root ? all.start : nullptr, count, ncclUint8, root, world, stream));
    all.expect("Gather", rank == root ? from_each(0, count) : from_each(100, count, rank * count));
    NCCL(ncclAllGather(each.start + rank * count, each.start, count, ncclUint8, world, stream));
    each.read();
    NCCL(ncclBcast(own.start, count, ncclUint8, root, world, stream));
    own.expect("Bcast", pattern(root, count));
}

SCENARIO(copies) {
    copy_collectives(13, 3);
    copy_collectives(LARGE + 5, 0);
    if (rank == 0) // the library skips it, so the others need not make it
        NCCL(ncclAllReduce(nullptr, nullptr, 0, ncclFloat32, ncclSum, world, stream));
}

SCENARIO(broadcast) {
    Buffer data(pattern(rank, 4 * LARGE));
    NCCL(ncclBcast(data.start, LARGE, ncclFloat32, 0, world, stream));
    data.expect("Bcast", pattern(0, 4 * LARGE));
}

SCENARIO(all_to_all) {
    Buffer each(pattern(100 + rank, ranks * 300)), all(ranks * 300);
    NCCL(ncclAllToAll(each.start, all.start, 300, ncclUint8, world, stream));
    all.expect("AllToAll", from_each(100, 300, rank * 300));
    NCCL(ncclAllGather(each.start, all.start, 300, ncclUint8, world, stream));
    all.expect("AllGather", from_each(100, 300));
}

static void all_reduce(ncclComm_t comm, size_t count, ncclDataType_t type, ncclRedOp_t op,
                       size_t offset = 0) {
    Buffer operand(pattern(rank + 10 * type, count, type), offset), result(operand.size, offset);
    NCCL(ncclAllReduce(operand.start, result.start, count, type, op, comm, stream));
    result.read();
}

SCENARIO(sum) { all_reduce(world, LARGE, ncclDataType_t(setting("TYPE", ncclFloat32)), ncclSum); }
SCENARIO(average) { all_reduce(world, LARGE, ncclFloat32, ncclAvg); }

// These two need flip_received.c.
static void flip_next(int bit) {
    if (rank == 1)
        reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "flip_next"))(bit);
}

SCENARIO(each_bit_of_a_copy) {
    for (int bit = 0; bit < 32; bit++) {
        Buffer data(pattern(bit + rank, 4 * LARGE));
        flip_next(bit);
        NCCL(ncclBcast(data.start, LARGE, ncclFloat32, 0, world, stream));
        data.expect("Bcast", pattern(bit, 4 * LARGE));
    }
}

// The first payload of a ring is an operand, so that all ranks get the same wrong result.
SCENARIO(each_exponent_bit_of_a_sum) {
    for (int bit = 23; bit < 31; bit++) {
        flip_next(bit);
        all_reduce(world, LARGE, ncclFloat32, ncclSum);
    }
}

SCENARIO(every_type) {
    for (int type = 0; type < ncclNumTypes; type++)
        for (ncclRedOp_t op : {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg})
            all_reduce(world, 9001 / size_of(ncclDataType_t(type)), ncclDataType_t(type), op,
                       op % 2 * size_of(ncclDataType_t(type)));
}

// One share is a whole number of the digest's blocks, and the other is not.
SCENARIO(shares) {
    for (size_t count : {size_t(4096), size_t(3001)}) {
        Buffer operand(pattern(rank, ranks * count, ncclFloat32)), result(4 * count);
        NCCL(ncclReduceScatter(operand.start, result.start, count, ncclFloat32, ncclSum, world, stream));
        NCCL(ncclReduce(operand.start, rank == 0 ? result.start : nullptr, count, ncclFloat32, ncclSum, 0,
                        world, stream));
        NCCL(ncclAllReduce(operand.start, operand.start, ranks * count, ncclFloat32, ncclAvg, world, stream));
        NCCL(ncclReduceScatter(operand.start, operand.start + 4 * rank * count, count, ncclFloat32, ncclSum,
                               world, stream));
        result.read();
    }
}

SCENARIO(factors) {
    for (ncclDataType_t type : {ncclInt32, ncclFloat32, ncclBfloat16}) {
        Bytes on_host = pattern(50 + rank, 1, type);
        Buffer on_device(pattern(60 + rank, 1, type));
        for (auto [factor, residence] : {std::pair(on_host.data(), ncclScalarHostImmediate),
                                         std::pair(on_device.start, ncclScalarDevice)}) {
            ncclRedOp_t op;
            NCCL(ncclRedOpCreatePreMulSum(&op, factor, type, residence, world));
            all_reduce(world, 5000, type, op);
            NCCL(ncclRedOpDestroy(op, world));
        }
    }
}

static void await(ncclComm_t comm) {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress; usleep(100))
        NCCL(ncclCommGetAsyncError(comm, &state));
}

static void exchange(ncclComm_t comm, size_t count) {
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
    Buffer out(pattern(rank, 2 * count)), in(2 * count), own(count), sum(pattern(rank, 100, ncclFloat64));
    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(sum.start, sum.start, 100, ncclFloat64, ncclSum, comm, stream));
    NCCL(ncclGroupStart());
    for (size_t at : {size_t(0), count}) {
        NCCL(ncclRecv(in.start + at, count, ncclUint8, left, comm, stream));
        NCCL(ncclSend(out.start + at, count, ncclUint8, right, comm, stream));
    }
    NCCL(ncclGroupEnd());
    NCCL(ncclSend(out.start, count, ncclUint8, rank, comm, stream));
    NCCL(ncclRecv(own.start, count, ncclUint8, rank, comm, stream));
    NCCL(ncclGroupEnd());
    await(comm);
    in.expect("Recv", pattern(left, 2 * count));
}

SCENARIO(messages) {
    exchange(world, 100);
    exchange(world, LARGE);
}

#ifndef __NVCC__
SCENARIO(varying_sizes) {
    std::vector<size_t> sent, received, offsets;
    for (int peer = 0; peer < ranks; peer++)
        sent.push_back(10 * rank + peer), received.push_back(10 * peer + rank),
            offsets.push_back(100 * (ranks - 1 - peer));
    Buffer out(pattern(rank, 400 * ranks)), in(400 * ranks);
    NCCL(ncclAllToAllv(out.start, sent.data(), offsets.data(), in.start, received.data(), offsets.data(),
                       ncclInt32, world, stream));
    in.read();
}
#endif

SCENARIO(splits) {
    ncclComm_t made[4] = {};
    int last = ranks - 1;
    NCCL(ncclCommSplit(world, 0, -rank, &made[0], nullptr));
    NCCL(ncclCommSplit(world, rank % 2, 0, &made[1], nullptr));
    NCCL(ncclCommSplit(made[0], rank == 0 ? NCCL_SPLIT_NOCOLOR : 5, 0, &made[2], nullptr));
    if (rank != last)
        NCCL(ncclCommShrink(world, &last, 1, &made[3], nullptr, NCCL_SHRINK_DEFAULT));
    for (ncclComm_t comm : made) {
        if (!comm)
            continue;
        Buffer operand(pattern(rank, 300, ncclInt32)), result(operand.size);
        NCCL(ncclGroupStart());
        NCCL(ncclReduce(operand.start, result.start, 300, ncclInt32, ncclSum, 0, comm, stream));
        NCCL(ncclGroupEnd());
        result.read();
        NCCL(ncclCommDestroy(comm));
    }
}

// Two communicators run side by side, and neighbouring ranks take them in opposite orders.
SCENARIO(side_by_side) {
    ncclComm_t comms[2] = {world};
    hipStream_t streams[2] = {stream};
    NCCL(ncclCommSplit(world, 0, rank, &comms[1], nullptr));
    MUST(hipStreamCreateWithFlags(&streams[1], hipStreamNonBlocking));
    Buffer data[2] = {{pattern(rank, 100, ncclInt32), 0, streams[0]},
                      {pattern(rank, 50, ncclInt32), 0, streams[1]}};
    for (int round = 0; round < 4; round++) {
        for (int i : {rank % 2, 1 - rank % 2}) {
            if (round % 2)
                NCCL(ncclGroupStart());
            NCCL(ncclAllReduce(data[i].start, data[i].start, data[i].size / 4, ncclInt32, ncclSum, comms[i],
                               streams[i]));
            if (round % 2)
                NCCL(ncclGroupEnd());
        }
        for (int i : {rank % 2, 1 - rank % 2})
            data[i].read();
    }
    NCCL(ncclCommDestroy(comms[1]));
}

// A watchdog asks for the state too, as PyTorch's does.
SCENARIO(nonblocking) {
    ncclComm_t comm;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    NCCL(ncclCommInitRankConfig(&comm, ranks, shared_id(), rank, &config));
    await(comm);
    exchange(comm, 1000);
    volatile bool is_over = false;
    std::thread watchdog([&] {
        for (ncclResult_t state; !is_over && setting("WATCHDOG", 1); usleep(50))
            ncclCommGetAsyncError(comm, &state);
    });
    for (int round = 0; round < 5; round++) {
        Buffer data(pattern(rank + round, 1000, ncclFloat32));
        NCCL(ncclAllReduce(data.start, data.start, 1000, ncclFloat32, ncclSum, comm, stream));
        await(comm);
        MUST(hipMemsetAsync(data.start, 0, data.size, stream));
        data.read();
    }
    is_over = true;
    watchdog.join();
    NCCL(ncclCommDestroy(comm));
}

SCENARIO(graph) {
    size_t count = setting("COUNT", 10000);
    Buffer operand(4 * count), result(4 * count), in(4 * count);
    hipGraph_t graph;
    hipGraphExec_t executable;
    exchange(world, 100); // the real library must make its connections outside a capture
    MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    NCCL(ncclAllReduce(operand.start, result.start, count, ncclFloat32, ncclSum, world, stream)); // captured
    NCCL(ncclGroupStart());
    NCCL(ncclSend(operand.start, count, ncclFloat32, (rank + 1) % ranks, world, stream));
    NCCL(ncclRecv(in.start, count, ncclFloat32, (rank + ranks - 1) % ranks, world, stream));
    NCCL(ncclGroupEnd());
    MUST(hipStreamEndCapture(stream, &graph));
    MUST(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int round = 0; round < 3; round++) {
        operand.fill(pattern(10 * round + rank, count, ncclFloat32));
        for (long run = 0; run < setting("RUNS", 2); run++)
            MUST(hipGraphLaunch(executable, stream));
        all_reduce(world, 10, ncclInt32, ncclSum);
        in.expect("Recv in a graph", pattern(10 * round + (rank + ranks - 1) % ranks, count, ncclFloat32));
    }
    MUST(hipGraphExecDestroy(executable));
    MUST(hipGraphDestroy(graph));
}

// One thread drives every GPU on their null streams, and leaves the first one current.
SCENARIO(all_devices) {
    int count;
    MUST(hipGetDeviceCount(&count));
    std::vector<ncclComm_t> comms(count);
    std::vector<Buffer *> buffers;
    NCCL(ncclCommInitAll(comms.data(), count, nullptr));
    for (int i = count - 1; i >= 0; i--) {
        MUST(hipSetDevice(i));
        buffers.insert(buffers.begin(), new Buffer(pattern(i, 3000, ncclFloat32), 0, nullptr));
    }
    NCCL(ncclGroupStart());
    for (int i = 0; i < count; i++) {
        NCCL(ncclAllReduce(buffers[i]->start, buffers[i]->start, 1000, ncclFloat32, ncclSum, comms[i],
                           nullptr));
        NCCL(ncclSend(buffers[i]->start + 4000, 1000, ncclFloat32, (i + 1) % count, comms[i], nullptr));
        NCCL(ncclRecv(buffers[i]->start + 8000, 1000, ncclFloat32, (i + count - 1) % count, comms[i],
                      nullptr));
    }
    NCCL(ncclGroupEnd());
    for (int i = 0; i < count; i++) {
        MUST(hipSetDevice(i));
        buffers[i]->read();
        NCCL(ncclCommDestroy(comms[i]));
    }
    MUST(hipSetDevice(rank % count));
}

// A mistake may hang the job, which is then killed, as by a batch system.
static void limit_time() {
    all_reduce(world, 10, ncclInt32, ncclSum);
    exchange(world, 100);
    if (mistake)
        alarm(setting("PATIENCE", 1));
}

SCENARIO(counts_differ) {
    limit_time();
    all_reduce(world, mistake && rank == 1 ? 900 : 1000, ncclFloat32, ncclSum);
    all_reduce(world, 1000, ncclFloat32, ncclSum);
}

SCENARIO(orders_differ) {
    limit_time();
    Buffer data(pattern(rank, 1000, ncclFloat32));
    for (bool reduces : {mistake && rank == 1, !(mistake && rank == 1)})
        NCCL(reduces ? ncclAllReduce(data.start, data.start, 1000, ncclFloat32, ncclSum, world, stream)
                     : ncclBcast(data.start, 1000, ncclFloat32, 0, world, stream));
    data.read();
}

SCENARIO(receive_is_longer) {
    limit_time();
    Buffer data(pattern(rank, 1000));
    if (rank == 0)
        NCCL(ncclSend(data.start, mistake ? 800 : 1000, ncclUint8, 1, world, stream));
    if (rank == 1)
        NCCL(ncclRecv(data.start, 1000, ncclUint8, 0, world, stream));
    data.read();
}

SCENARIO(one_stays_away) {
    limit_time();
    if (mistake && rank == ranks - 1)
        pause();
    all_reduce(world, 1000, ncclFloat32, ncclSum);
}

// What an aborted call leaves is no fault of the library's.
SCENARIO(aborted) {
    limit_time();
    Buffer data(pattern(rank, 1000, ncclFloat32));
    if (rank != ranks - 1)
        NCCL(ncclAllReduce(data.start, data.start, 1000, ncclFloat32, ncclSum, world, stream));
    usleep(100000);
    NCCL(ncclCommAbort(world));
    world = nullptr;
    data.read();
    if (mistake)
        pause();
}

// Rank 0 has begun its call, and waits for rank 1's, when another stream writes its source.
SCENARIO(source_rewritten) {
    Buffer operand(pattern(rank, 1000, ncclInt32)), result(operand.size);
    hipStream_t other;
    MUST(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
    usleep(rank * 200000);
    NCCL(ncclAllReduce(operand.start, result.start, 1000, ncclInt32, ncclSum, world, stream));
    usleep(50000);
    if (rank == 0)
        MUST(hipMemsetAsync(operand.start, 0, operand.size, mistake ? other : stream));
    result.read();
}

SCENARIO(group_shares_a_buffer) {
    Buffer first(pattern(rank, 100, ncclInt32)), second(first.size), third(first.size);
    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(first.start, second.start, 100, ncclInt32, ncclSum, world, stream));
    NCCL(
        ncclAllReduce(first.start, (mistake ? second : third).start, 100, ncclInt32, ncclMax, world, stream));
    NCCL(ncclGroupEnd());
    second.read();
}

SCENARIO(refused) {
    Buffer data(pattern(rank, 100));
    if (rank == 0 && ncclBcast(data.start, 100, ncclUint8, ranks, world, stream) != ncclInvalidArgument)
        is_wrong = true;
    all_reduce(world, 100, ncclFloat32, ncclSum);
}

int main(int, char **arguments) { return run_job(arguments); }
