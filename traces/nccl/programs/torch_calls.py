"""Makes PyTorch's other collective calls. Start it with torchrun."""

import hashlib
import os

import torch
import torch.distributed as dist

rank, ranks, devices = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), torch.cuda.device_count()
if devices < ranks:
    os.environ["NCCL_HOSTID"] = f"rank{rank}"
torch.cuda.set_device(rank % devices)
dist.init_process_group("nccl", device_id=torch.device("cuda", rank % devices))
torch.manual_seed(rank)
results = hashlib.sha256()


def note(tensor):
    results.update(tensor.view(torch.uint8).cpu().numpy())


own, every = torch.randn(3000, device="cuda"), torch.randn(3000 * ranks, device="cuda")
dist.reduce_scatter_tensor(own, every)
dist.all_gather_into_tensor(every, own)
swapped = every.clone()
if "TORCH_NCCL_USE_COMM_NONBLOCKING" not in os.environ:  # PyTorch 2.11 takes this call's ncclInProgress for an error
    dist.all_to_all_single(swapped, every)
dist.all_reduce(own, dist._make_nccl_premul_sum(0.3 + rank))
dist.reduce(own, 0, dist.ReduceOp.SUM)
dist.gather(own, [torch.empty_like(own) for _ in range(ranks)] if rank == 0 else None)
dist.broadcast_object_list([{"rank": rank}])
dist.barrier()
received = torch.empty_like(own)
for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, own, (rank + 1) % ranks), dist.P2POp(dist.irecv, received, (rank - 1) % ranks)]):
    work.wait()
if rank < 2:
    (dist.send if rank == 0 else dist.recv)(own, 1 - rank)
dist.all_reduce(swapped, group=dist.new_group(list(range(ranks))), async_op=True).wait()
for tensor in own, received, swapped:
    note(tensor)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    dist.all_reduce(own.mul_(0.5))
for _ in range(5):
    graph.replay()
note(own)
del graph

print(f"RESULTS {rank} {results.hexdigest()[:16]}\n", end="")
dist.destroy_process_group()
