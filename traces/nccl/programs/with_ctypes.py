"""Opens the stand-in RCCL privately and looks its functions up, as JAX and vLLM do with NCCL."""

import ctypes
import sys

rccl = ctypes.CDLL(sys.argv[1])
comm, data = ctypes.c_void_p(), ctypes.c_void_p()
FLOAT, SUM = 7, 0


def reduce_in_place(count):
    rccl.ncclAllReduce(data, data, ctypes.c_size_t(count), FLOAT, SUM, comm, None)


rccl.hipMalloc(ctypes.byref(data), ctypes.c_size_t(400))
rccl.ncclCommInitAll(ctypes.byref(comm), 1, None)
reduce_in_place(100)
rccl.hipDeviceSynchronize()
