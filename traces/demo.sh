#!/usr/bin/env bash
# Catches a real bug of Debian's MPICH, then shows the same program clean on Open MPI.
# Run it from the repository root, after make. DEMO_MPICC and DEMO_MPIRUN name another MPICH,
# and DEMO_DIR another folder for the programs and traces.
set -euo pipefail

source=traces/real-bugs/win_allocate_shift.c
out=${DEMO_DIR:-build/demo}
mpich_cc=${DEMO_MPICC:-mpicc.mpich}
mpich_run=("${DEMO_MPIRUN:-mpirun.mpich}" -launcher fork -hosts 127.0.0.1 -iface lo)
openmpi_run=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none
             --mca btl self,vader --mca oob_tcp_if_include lo)
export UCX_TLS=sm,self UCX_NET_DEVICES=lo UCX_LOG_LEVEL=error FI_TCP_IFACE=lo MPIEXEC_TIMEOUT=60

heading() { printf '\n== %s\n' "$*"; }

fail() {
  echo "demo: $*" >&2
  exit 1
}

# record NAME LAUNCHER... records $out/NAME. The program's status is its verdict, which the log has too.
record() {
  local name=$1
  shift
  rm -rf "${out:?}/$name.trace"
  echo "\$ verbatim record -o $out/$name.trace -- ${1##*/} -n 2 $out/$name"
  bin/verbatim record -o "$out/$name.trace" -- "$@" -n 2 "$out/$name" </dev/null 2>&1 |
    tee "$out/$name.log" || true
}

printed() { grep -q "^$2" "$out/$1.log"; }

# check NAME STATUS shows the report and requires that exit status.
check() {
  local status=0
  echo "\$ verbatim check $out/$1.trace"
  bin/verbatim check "$out/$1.trace" | tee "$out/$1.report" || status=$?
  [ "$status" = "$2" ] || fail "check exited with $status, not $2"
}

mkdir -p "$out"
"$mpich_cc" -g -O1 "$source" -o "$out/mpich"
mpicc.openmpi -g -O1 "$source" -o "$out/openmpi"

heading "A correct program puts six integers into a window, on MPICH"
record mpich "${mpich_run[@]}"
if printed mpich RIGHT; then
  heading "This MPICH is fixed, so the same fault is injected beneath the recorder"
  "$mpich_cc" -shared -fPIC traces/faulty/*.c -o "$out/libfaulty.so"
  FAULTY=put-shift LD_PRELOAD=$(realpath "$out/libfaulty.so") record mpich "${mpich_run[@]}"
fi
printed mpich WRONG || fail "the program did not see the fault on MPICH"
check mpich 1
grep -q "8 bytes early" "$out/mpich.report" || fail "check did not explain the fault"

heading "The same program on Open MPI"
record openmpi "${openmpi_run[@]}"
printed openmpi RIGHT || fail "the program went wrong on Open MPI"
check openmpi 0
