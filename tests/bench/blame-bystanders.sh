#!/usr/bin/env bash
# What blame -a costs tasks that wait for nothing, beside perf lock contention -abo and empty programs. In guests,
# since it watches the whole machine.
# usage: blame-bystanders.sh [KERNEL...]
set -euo pipefail
# shellcheck source=tests/bench/tools.bash
source "$(dirname "$0")/tools.bash"

if [[ -z ${GUEST_NAME:-} ]]; then
  share=$(mktemp -d)
  trap 'rm -rf "$share"' EXIT
  cp "$(tools/build-perf)" "$share/perf"
  (($# > 0)) || set -- 6.12 7.3
  for kernel; do
    # khugepaged would add to whichever row it wakes up in.
    GUEST_SHARE=$share GUEST_ICOUNT=1 tools/guest "$kernel+transparent_hugepage=never" "$(realpath "$0")" instructions "$PWD/build"
    GUEST_SHARE=$share tools/guest "$kernel" "$(realpath "$0")" interrupts "$PWD/build"
  done
  exit
fi

build=$2 PATH=$2:$2/tests/bench:$PWD:$PATH

start_stall() { # ARGUMENT... of examples/stalls.cpp
  rm -f ready
  "$build/examples/stalls" "$@" >ready &
  stall=$!
  until [[ -s ready ]]; do sleep 0.1; done
}

end_stall() {
  kill -KILL $stall
  wait $stall 2>/dev/null || true
}

if [[ $1 == instructions ]]; then
  bystanders "$build" "" "lockfilter blame -a" "perf lock contention -abo" "floor bystander"
  start lockfilter blame -a
  sleep 1
  before=$(cpu_ns)
  start_stall stuck 1 1
  sleep 0.2
  echo "$GUEST_NAME  blame's process, as it names its first lock in an object: $((($(cpu_ns) - before) / 1000000)) million instructions"
  end_stall
  stop $tool
  start_stall stuck 500 500
  bystanders "$build" ", while 500 locks are stuck" "lockfilter blame -a" "perf lock contention -abo" "floor bystander"
  end_stall
else
  count() { awk '/LOC:/ { print $2 + $3 }' /proc/interrupts; }
  for command in "sleep inf" "lockfilter blame -a" "perf lock contention -abo"; do
    # shellcheck disable=SC2086 # it is a list of words
    start $command
    timeout 1 "$build/examples/stalls" once >/dev/null || true # So that the timers have run fast.
    sleep 1
    before=$(count)
    sleep 10
    echo "$GUEST_NAME  timer interrupts in 10 idle seconds, with $command: $(($(count) - before))"
    stop $tool
  done
fi
