"""Trains a small transformer under DistributedDataParallel. Start it with torchrun.

It prints a hash of the weights, and the median time of a step.
"""

import argparse
import contextlib
import ctypes
import fcntl
import hashlib
import os
import statistics
import time

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--type", default="float32")
parser.add_argument("--width", type=int, default=512)
parser.add_argument("--layers", type=int, default=2)
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--steps", type=int, default=6)
parser.add_argument("--flip", type=int, help="the bit that flip_received.c is to flip in the last step")
parser.add_argument("--turns", help="a file to lock for each step, so that two jobs can take turns on one GPU")
options = parser.parse_args()

rank, devices = int(os.environ["RANK"]), torch.cuda.device_count()
if devices < int(os.environ["WORLD_SIZE"]):
    os.environ["NCCL_HOSTID"] = f"rank{rank}"
torch.cuda.set_device(rank % devices)
torch.use_deterministic_algorithms(True)
dist.init_process_group("nccl")

kind = {"device": "cuda", "dtype": getattr(torch, options.type)}
torch.manual_seed(rank)
layers = [torch.nn.TransformerEncoderLayer(options.width, 8, 4 * options.width, 0, batch_first=True, **kind) for _ in range(options.layers)]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

on_host = dist.new_group(backend="gloo") if options.turns else None


@contextlib.contextmanager
def turn():
    with open(options.turns or os.devnull, "w") as lock:
        if options.turns and rank == 0:
            fcntl.flock(lock, fcntl.LOCK_EX)
        if options.turns:
            dist.barrier(on_host)
        yield


def train(step):
    """Returns the seconds that the step took."""
    inputs, targets = torch.randn(2, options.batch, 512, options.width, **kind)
    torch.cuda.synchronize()
    began = time.perf_counter()
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    if options.flip is not None and rank == 1 and step == options.steps - 1:
        ctypes.CDLL(None).flip_next(options.flip)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    dist.all_reduce(loss.detach(), dist.ReduceOp.AVG)
    torch.cuda.synchronize()
    return time.perf_counter() - began


times = []
for step in range(options.steps):
    with turn():
        times.append(train(step))

weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
digest = hashlib.sha256(weights.view(torch.uint8).cpu().numpy()).hexdigest()[:16]
print(f"RESULTS {rank} {digest}\nSTEP {1e3 * statistics.median(times[len(times) // 3 :]):.2f} ms, {len(weights)} weights\n", end="")
dist.destroy_process_group()
