"""Sums numbers across ranks with mpi4py, through both its pickling and its buffer calls."""

from array import array

from mpi4py import MPI

COUNT = 1000

world = MPI.COMM_WORLD
left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size

settings = world.bcast({"count": COUNT} if world.rank == 0 else None)
mine = array("d", (world.rank * COUNT + i for i in range(settings["count"])))

passed_on = array("d", mine)
for _ in range(world.size):
    world.Sendrecv_replace(passed_on, dest=right, source=left)

request = world.isend({"sum": sum(mine)}, dest=right)
from_left = world.recv(source=left)
request.wait()

columns = array("d", mine)
world.Allreduce(MPI.IN_PLACE, columns, MPI.SUM)
total = world.allreduce(from_left["sum"])
sums = world.gather(sum(passed_on))

if world.rank == 0:
    last = world.size * COUNT - 1
    print("RESULT", total, sums)
    print("RIGHT" if total == sum(columns) == sum(sums) == last * (last + 1) / 2 else "WRONG")
