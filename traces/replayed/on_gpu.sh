#!/usr/bin/env bash
# Replays and shrinks traces on a real NVIDIA GPU, and prints what came of each.
#
#   traces/replayed/on_gpu.sh late_put|moved|atomics|nvshmem|nccl OUTPUT
#
# The first two need a CUDA-aware Open MPI over UCX, whose folder is MPI_HOME. For nvshmem,
# NVSHMEM_HOME is the folder that holds its include/ and lib/; for nccl, NCCL_HOME is, unless Python has the library.
set -uo pipefail
root=$(realpath "$(dirname "$0")/../..")
recorded=$root/traces/standin/recorded
mkdir -p "${2:?usage: on_gpu.sh late_put|moved|atomics|nvshmem|nccl OUTPUT}" && cd "$2" || exit 2

verbatim() {
    echo "== verbatim $*"
    timeout -k 2 "${LIMIT:-30}" "$root/bin/verbatim" "$@" 2>&1
    echo "status $?"
}

with_mpi() { nvcc -arch=native -I"${MPI_HOME:?}/include" -L"$MPI_HOME/lib" -lmpi -Xlinker -rpath-link="$MPI_HOME/lib" "$@"; }

late_put() {
    local without_ipc=self,sm,tcp,cuda_copy
    with_mpi "$root/traces/real-bugs/gpu_put_completes_late.cu" -o late_put
    verbatim record -o late_put.trace -- mpirun -n 2 ./late_put | tail -2
    verbatim replay late_put.trace --vary "UCX_TLS=\"$without_ipc,cuda_ipc\",\"$without_ipc\"" -- mpirun
    verbatim shrink late_put.trace -o guessed.cu
    LIMIT=${SHRINK_LIMIT:-120} verbatim shrink late_put.trace -o tried.cu -- mpirun
    for file in guessed tried; do
        with_mpi $file.cu -o $file || continue
        for transports in $without_ipc,cuda_ipc $without_ipc; do
            UCX_TLS=$transports timeout 20 mpirun -n 2 ./$file 2>&1 | grep -m3 -E 'WRONG|want|got|RIGHT'
            echo "$file.cu with $transports: status ${PIPESTATUS[0]}"
        done
    done
}

moved() {
    mpicc "$root/traces/real-bugs/send_type_offset.c" -o on_host
    verbatim record -o on_host.trace -- mpirun -n 2 ./on_host | tail -1
    verbatim replay on_host.trace --memory cuda -o on_gpu.trace -- mpirun
    verbatim show on_gpu.trace | grep -m2 -i gpu
}

atomics() {
    for trace in "$recorded"/atomics/*; do verbatim replay "$trace" --repeat 3; done
}

nvshmem() {
    export LD_LIBRARY_PATH=${NVSHMEM_HOME:?}/lib:${LD_LIBRARY_PATH:-}
    export NVSHMEM_REMOTE_TRANSPORT=none NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo NVSHMEM_DISABLE_NCCL=1 NVSHMEM_SYMMETRIC_SIZE=64M
    # Waits, broadcasts and alltoalls need the PEs to run at the same time.
    CUDA_MPS_PIPE_DIRECTORY=$(mktemp -d) CUDA_MPS_LOG_DIRECTORY=$(mktemp -d)
    export CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_LOG_DIRECTORY
    nvidia-cuda-mps-control -d || exit 2
    trap 'echo quit | timeout 10 nvidia-cuda-mps-control' EXIT
    export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50

    local layer=$root/build/standin/libfaulty-nvshmem.so
    for name in nine_calls streams; do verbatim replay "$recorded/nvshmem/$name" --timeout 8; done
    [ -z "${ROCSHMEM_TRACE:-}" ] || verbatim replay "$ROCSHMEM_TRACE" --memory cuda --timeout 8
    verbatim replay "$recorded/nvshmem/put-to-base" --timeout 8 -- env FAULTY=put-to-base LD_PRELOAD="$root/lib/libverbatim.so:$layer"
    verbatim shrink "$recorded/nvshmem/put-to-base" -o shifted.cu
    nvcc -arch=native -I"$NVSHMEM_HOME/include" shifted.cu -L"$NVSHMEM_HOME/lib" -Xlinker -l:libnvshmem_host.so.3,--allow-shlib-undefined -o shifted
    FAULTY=put-to-base LD_PRELOAD=$layer timeout 20 ./shifted
    echo "shifted.cu with the injected fault: status $?"
    timeout 20 ./shifted
    echo "shifted.cu without it: status $?"
}

nccl() {
    local home=${NCCL_HOME:-$(python3 -c 'import nvidia.nccl as n; print(n.__path__[0])')}
    local library=(--library "$home/lib/libnccl.so.2")
    with_nccl() { nvcc -std=c++17 -arch=native -x cu "$1" -I"$home/include" -L"$home/lib" -Xlinker "-l:libnccl.so.2,-rpath,$home/lib" -o "$2"; }
    # Two ranks can share one GPU over sockets.
    export NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket NCCL_IB_DISABLE=1 NCCL_NET_PLUGIN=none NCCL_MNNVL_ENABLE=0 NCCL_NVLS_ENABLE=0 NCCL_RAS_ENABLE=0
    (
        with_nccl "$root/traces/nccl/programs/calls.cpp" calls
        verbatim record -o calls.trace -- ./calls broadcast sum messages splits | tail -3
        verbatim replay calls.trace "${library[@]}" --timeout 15
    ) >calls.txt 2>&1 &
    with_nccl "$root/traces/real-bugs/nccl_average_drops_tail.cu" average
    verbatim record -o average.trace -- ./average
    LIMIT=70 verbatim shrink average.trace -o average.cu "${library[@]}" --time-limit 50 --
    wait
    cat calls.txt
}

case $1 in
late_put | moved | atomics | nvshmem | nccl) "$1" ;;
*) echo "usage: on_gpu.sh late_put|moved|atomics|nvshmem|nccl OUTPUT" >&2 && exit 2 ;;
esac
