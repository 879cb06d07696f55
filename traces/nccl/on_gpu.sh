#!/usr/bin/env bash
# Records the programs of this folder on a real GPU: NVIDIA's with nvcc and NCCL, or AMD's with hipcc and RCCL.
#
#   on_gpu.sh FOLDER [PATTERN]
#
# For each run that matches, it leaves NAME.txt, NAME.trace and NAME.report in the folder. NCCL_HOME names the library's
# prefix, if that is neither the compiler's nor Python's. The runs in Python are left out if their package is missing.
set -u
here=$(dirname "$(realpath "$0")")
verbatim=${VERBATIM:-$here/../../bin/verbatim}
results=$(realpath -m "${1:?usage: on_gpu.sh FOLDER [PATTERN]}") || exit 2
pattern=${2:-.}
built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
mkdir -p "$results"
cd "$here/programs" || exit 2

has_package() { python3 -c "import importlib.util as u, sys; sys.exit(not u.find_spec('$1'))" 2>/dev/null; }

if command -v nvcc >/dev/null; then
  home=${NCCL_HOME:-$(python3 -c 'import nvidia.nccl as n; print(n.__path__[0])' 2>/dev/null || echo /usr)}
  compile() { nvcc -std=c++17 -arch=native -g -x cu "$1" -I"$home/include" -L"$home/lib" -Xlinker "-l:libnccl.so.2,-rpath,$home/lib" -o "$built/$2"; }
  compile ../../real-bugs/nccl_average_drops_tail.cu average_drops_tail &
else
  home=${NCCL_HOME:-${ROCM_PATH:-/opt/rocm}}
  compile() { hipcc -std=c++17 -g "$1" -I"$home/include" -L"$home/lib" -lrccl -pthread -Wl,-rpath,"$home/lib" -o "$built/$2"; }
fi
compile calls.cpp calls &
compile reading_speed.cpp reading_speed &
cc -shared -fPIC flip_received.c -o "$built/flip_received.so" -ldl
wait
[ -x "$built/calls" ] || exit 2

# Two ranks can share one GPU over sockets, and faults can be injected there.
export NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket NCCL_IB_DISABLE=1 NCCL_NET_PLUGIN=none NCCL_MNNVL_ENABLE=0 NCCL_NVLS_ENABLE=0 \
  NCCL_RAS_ENABLE=0 NCCL_MAX_CTAS=4 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1
faulty=(env NCCL_PROTO=Simple NCCL_ALGO=Ring NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1
  sh -c "LD_PRELOAD=\"\$LD_PRELOAD $built/flip_received.so\" exec \"\$@\"" -)
torchrun=(python3 -m torch.distributed.run --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0 --local-addr=127.0.0.1 --nproc-per-node)

run() {
  local name=$1 began=$SECONDS
  shift
  [[ $name =~ $pattern ]] || return 1
  timeout -k 5 "${LIMIT:-90}" "$@" >"$results/$name.txt" 2>&1
  echo "$name: status $?, $((SECONDS - began)) s"
}

# A small budget keeps the traces small, and is what a long job has left.
record() {
  [[ $1 =~ $pattern ]] || return 0
  rm -rf "${results:?}/$1.trace"
  VERBATIM_BUDGET=${BUDGET-32K} run "$1" "$verbatim" record -o "$results/$1.trace" -- "${@:2}"
  "$verbatim" check "$results/$1.trace" >"$results/$1.report" 2>&1
}

with_and_without() {
  run "$1_unrecorded" "${@:2}" &
  record "$@"
  wait $!
}

with_and_without calls "$built/calls" copies shares factors messages splits nonblocking graph &
record every_type "$built/calls" every_type &
BUDGET='' record every_type_in_full "$built/calls" every_type factors &
RANKS=1 record all_devices "$built/calls" all_devices &
[ -x "$built/average_drops_tail" ] && record average_drops_tail "$built/average_drops_tail" &
wait
LARGE=2000000 record flipped_copies "${faulty[@]}" "$built/calls" each_bit_of_a_copy &
LARGE=2000000 record flipped_sums "${faulty[@]}" "$built/calls" each_exponent_bit_of_a_sum &
for mistake in counts_differ one_stays_away; do
  PATIENCE=5 record $mistake "$built/calls" --mistake $mistake &
done
wait

if has_package torch; then
  for type in float32 bfloat16; do
    with_and_without training_$type "${torchrun[@]}" 2 training.py --type $type &
  done
  record training_flipped "${faulty[@]}" "${torchrun[@]}" 2 training.py --flip 23 &
  wait
  with_and_without torch_calls "${torchrun[@]}" 2 torch_calls.py &
  TORCH_NCCL_USE_COMM_NONBLOCKING=1 with_and_without torch_calls_nonblocking "${torchrun[@]}" 2 torch_calls.py &
fi
has_package cupy && with_and_without cupy python3 cupy_calls.py &
has_package jax && with_and_without jax python3 jax_calls.py &
wait

# These need the GPU to themselves.
COUNT=8000 RUNS=1000 record long_graph "$built/calls" graph
RANKS=1 record reading_speed "$built/reading_speed" speed
for ranks in $(has_package torch && echo 1 2); do
  BUDGET='' with_and_without "step_of_$ranks" "${torchrun[@]}" "$ranks" training.py --type bfloat16 --width 1024 --layers 12 --batch 32 \
    --steps $((120 / ranks / ranks)) --turns "$built/turns"
done
exit 0
