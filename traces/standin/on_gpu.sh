#!/usr/bin/env bash
# Records the programs on a real NVIDIA GPU, and prints what each saw and what check says. Run
# "make nvidia-programs" first. The traces in recorded/ were made this way.
#
#   traces/standin/on_gpu.sh atomics|nvshmem OUTPUT
#
# For nvshmem, NVSHMEM_HOME is the folder that holds its include/ and lib/.
set -uo pipefail
root=$(realpath "$(dirname "$0")/../..")
built=$root/build/standin
output=${2:?usage: on_gpu.sh atomics|nvshmem OUTPUT}
mkdir -p "$output" && cd "$output" || exit 2

# record NAME COMMAND...
record() {
    local name=$1
    shift
    {
        echo "== $name"
        timeout -k 2 "${LIMIT:-20}" "$root/bin/verbatim" record -o "$name" -- "$@" || echo "the job's status is $?"
        "$root/bin/verbatim" check "$name"
    } 2>&1 | tee "$name.txt"
}

atomics() {
    local program=$built/nvidia/shared_atomics
    for memory in managed pinned; do
        echo "== $memory, not recorded: $(timeout 20 "$program" $memory hash_table)"
        for scenario in hash_table counter reset_between_launches reset_on_stream lock lock_released_by_store every_function; do
            record "$memory-$scenario" "$program" $memory $scenario
        done
    done
    VERBATIM_ATOMICS_LOG=64 record managed-full_log "$program" managed hash_table
}

# Two PEs share the GPU. The fault layer goes after the recorder.
# shellcheck disable=SC2016
two_pes='export PES=2 ID_FILE=$(mktemp -u) LD_PRELOAD="${LD_PRELOAD:-} $LAYER"; PE=1 "$@" & PE=0 "$@" && wait $!'

nvshmem() {
    export LD_LIBRARY_PATH=${NVSHMEM_HOME:?}/lib:${LD_LIBRARY_PATH:-} LAYER=
    export NVSHMEM_REMOTE_TRANSPORT=none NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo NVSHMEM_DISABLE_NCCL=1 NVSHMEM_SYMMETRIC_SIZE=64M
    # Waits, broadcasts and alltoalls need the PEs to run at the same time.
    CUDA_MPS_PIPE_DIRECTORY=$(mktemp -d) CUDA_MPS_LOG_DIRECTORY=$(mktemp -d)
    export CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_LOG_DIRECTORY
    nvidia-cuda-mps-control -d || exit 2
    trap 'echo quit | timeout 10 nvidia-cuda-mps-control' EXIT
    export CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50

    local job=(sh -c "$two_pes" pe "$built/nvidia/on_stream")
    echo "== every scenario, not recorded: $(timeout 30 "${job[@]}" 2>&1)"
    record nine_calls "${job[@]}" nine_calls
    record streams "${job[@]}" pipeline two_streams wait_before_signal team_broadcast alltoall_source_size host_put_and_get
    record stress "${job[@]}" large_transfers null_stream many_streams long_queue
    record large "${job[@]}" large_transfers
    FAULTY=put-to-base LAYER=$built/libfaulty-nvshmem.so record large-fault "${job[@]}" large_transfers
    record unseen "${job[@]}" graph calls_in_kernel
    record mistakes "${job[@]}" --mistake alltoall_source_size two_streams
    for case in put-to-base:put put-from-base:put get-from-base:get early-quiet:put_quiet signal-before-data:put_signal \
        early-wait:put_signal wrong-root:broadcast swap-blocks:alltoall; do
        FAULTY=${case%:*} LAYER=$built/libfaulty-nvshmem.so record "${case%:*}" "${job[@]}" "${case#*:}"
    done
}

case $1 in
atomics | nvshmem) "$1" ;;
*) echo "usage: on_gpu.sh atomics|nvshmem OUTPUT" >&2 && exit 2 ;;
esac
