"""Reduces and gathers with CuPy, in two processes that no launcher has numbered."""

import hashlib
import multiprocessing
import os


def run(rank, ids):
    os.environ["NCCL_HOSTID"] = f"rank{rank}"
    import cupy
    import numpy
    from cupy.cuda import nccl

    if rank == 0:
        ids.put(unique_id := nccl.get_unique_id())
    comm = nccl.NcclCommunicator(2, unique_id if rank == 0 else ids.get(), rank)
    own = cupy.asarray(numpy.random.default_rng(rank).standard_normal(2_000_000))
    both = cupy.empty(2 * own.size)
    for _ in range(3):
        comm.allGather(own.data.ptr, both.data.ptr, own.size, nccl.NCCL_FLOAT64, 0)
        comm.allReduce(own.data.ptr, own.data.ptr, own.size, nccl.NCCL_FLOAT64, nccl.NCCL_SUM, 0)
    print(f"RESULTS {rank} {hashlib.sha256(own.get().tobytes() + both.get().tobytes()).hexdigest()[:16]}\n", end="", flush=True)


if __name__ == "__main__":
    queue = multiprocessing.Queue()
    processes = [multiprocessing.Process(target=run, args=(rank, queue)) for rank in (1, 0)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
