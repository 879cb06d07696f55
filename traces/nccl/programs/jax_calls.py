"""Reduces, gathers and permutes with JAX, which opens NCCL with dlopen. It starts its own two processes."""

import hashlib
import os
import socket
import subprocess
import sys

if len(sys.argv) == 1:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    processes = [subprocess.Popen([sys.executable, __file__, str(rank), address]) for rank in (1, 0)]
    sys.exit(any([process.wait() for process in processes]))

rank, address = int(sys.argv[1]), sys.argv[2]
os.environ.update(NCCL_HOSTID=f"rank{rank}", XLA_PYTHON_CLIENT_PREALLOCATE="false")

import jax
import numpy

jax.distributed.initialize(address, 2, rank, local_device_ids=[0], coordinator_bind_address=address)


def step(own):
    total = jax.lax.psum(own, "ranks")
    others = jax.lax.ppermute(own, "ranks", [(0, 1), (1, 0)])
    return total + others * jax.lax.all_gather(own, "ranks")[0] / 8


values = numpy.random.default_rng(rank).standard_normal((1, 1_500_000), numpy.float32)
parallel_step = jax.pmap(step, "ranks")
for _ in range(3):
    values = numpy.asarray(parallel_step(values).addressable_shards[0].data).reshape(1, -1)
print(f"RESULTS {rank} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}\n", end="")
