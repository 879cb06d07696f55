#!/usr/bin/env bash
# Runs the GPU tests on a host with an NVIDIA GPU and a CUDA-aware Open MPI on the PATH.
#
#   run.sh FOLDER [PATTERN]
#
# Run it from the unpacked bundle. For each run that matches, it leaves NAME.txt and NAME.trace in the
# folder, and then checks them all as CI checks the ones in recorded/.
set -u
here=$(dirname "$(realpath "$0")")
results=$(realpath -m "${1:?usage: run.sh FOLDER [PATTERN]}")
pattern=${2:-.}
mkdir -p "$results"
cd "$here" || exit 2

run() {
  local name=$1 began=$SECONDS
  shift
  [[ $name =~ $pattern ]] || return 0
  rm -rf "${results:?}/$name.trace"
  timeout -k 5 "${LIMIT:-40}" "$@" >"$results/$name.txt" 2>&1
  echo "$name: status $?, $((SECONDS - began)) s"
}

record_alone() {
  run "$1" bin/verbatim record -o "$results/$1.trace" --data "$2" -- "${@:3}"
}

record() { record_alone "$1" "$2" mpirun --bind-to none -n 2 "${@:3}"; }

# These need the GPU to themselves.
run digest_benchmark ./digest_benchmark
run hiding_reads mpirun -n 2 ./hiding_reads
run late_put_unrecorded mpirun --bind-to none -n 2 ./gpu_put_completes_late
record late_put auto ./gpu_put_completes_late

UCX_TLS=self,sm,tcp,cuda_copy record late_put_without_ipc auto ./gpu_put_completes_late &
for runtime in captures captures_shared_runtime; do
  run $runtime env VERBATIM_PARENT_CONVERTS=1 VERBATIM_DIR="$(mktemp -d)" ./$runtime &
done
for level in auto digest; do
  record offsets_$level $level ./gpu_buffers offsets &
  # shellcheck disable=SC2016
  record offsets_dropped_$level $level sh -c 'LD_PRELOAD="$LD_PRELOAD $PWD/libdrop_offsets.so" exec "$@"' - \
    ./gpu_buffers offsets &
done
wait

# With cuda_ipc, a put on this stack may really complete late.
export UCX_TLS=self,sm,tcp,cuda_copy
for memory in device managed pinned; do
  MEMORY=$memory record buffers_$memory auto ./gpu_buffers &
done
VERBATIM_DEVICE_READS=copy record buffers_copied auto ./gpu_buffers &
record buffers_digest digest ./gpu_buffers messages_of_each_size to_the_host strided &
wait
for memory in device managed pinned; do
  MEMORY=$memory record_alone ucp_$memory auto ./ucp_memory put_and_get atomics_on_the_host &
done
MEMORY=managed record_alone ucp_atomics_managed auto ./ucp_memory atomics &
MEMORY=pinned record_alone ucp_atomics_pinned auto ./ucp_memory atomics &
wait
LIMIT=10 record work auto ./gpu_work &
LIMIT=10 record work_mistake auto ./gpu_work --mistake kernel_writes_{source,destination,operand,origin,window} &
wait

./gpu.test -test.run "TestRecordedOnHardware/$pattern" -test.v -verbatim "$here/bin/verbatim" -recordings "$results"
