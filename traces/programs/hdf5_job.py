"""Writes datasets with parallel HDF5, and reads them back in other decompositions.

    hdf5_job.py independent|collective [read]
"""
import contextlib
import sys

import h5py
import numpy
from mpi4py import MPI

STEPS, ROWS = 4, 240
comm = MPI.COMM_WORLD


def mode_of(dataset):
    return dataset.collective if "collective" in sys.argv else contextlib.nullcontext()


def values(step, *shape):
    return numpy.arange(numpy.prod(shape)).reshape(shape) * 3 + step


def share(rank, length):
    return slice(rank * length // comm.size, (rank + 1) * length // comm.size)


total, mine, other = ROWS * comm.size, comm.rank, (comm.rank + 1) % comm.size
# Each has its shape, its type, its chunks, the part that this rank writes and the part that it reads.
DATASETS = {
    "rows": ((total, 100), "f8", None, share(mine, total), numpy.s_[:, share(other, 100)]),
    "columns": ((50, total), "i4", None, numpy.s_[:, share(mine, total)], numpy.s_[:, share(other, total)]),
    "chunks": ((total, 64), "f4", (60, 32), share(mine, total), ...),
}

with h5py.File("job.h5", "w", driver="mpio", comm=comm) as file:
    file.attrs["steps"] = STEPS
    for step in range(STEPS):
        for name, (shape, kind, chunks, written, _) in DATASETS.items():
            dataset = file.create_dataset(f"{step}/{name}", shape, kind, chunks=chunks)
            with mode_of(dataset):
                dataset[written] = values(step, *shape)[written]

is_right = True
if "read" in sys.argv:
    with h5py.File("job.h5", "r", driver="mpio", comm=comm) as file:
        for step in range(STEPS):
            for name, (shape, _, _, _, read) in DATASETS.items():
                dataset = file[f"{step}/{name}"]
                with mode_of(dataset):
                    is_right &= numpy.array_equal(dataset[read], values(step, *shape)[read])
sys.stdout.write("RIGHT\n" if is_right else "WRONG\n")
