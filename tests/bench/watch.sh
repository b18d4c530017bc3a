#!/usr/bin/env bash
# What watch costs while it sleeps, beside blame and perf lock contention -b, and whether it catches stalls. The runs that
# cover the whole machine are in guests.
# usage: watch.sh [KERNEL...]
set -euo pipefail
# shellcheck source=tests/bench/tools.bash
source "$(dirname "$0")/tools.bash"

start_stalls() { # ARGUMENT... of tests/watch/cued.cpp
  rm -rf incidents lengths
  "$build/tests/watch/cued" "$@" >lengths &
  cued=$!
  until [[ -s lengths ]]; do sleep 0.1; done
}

stall() { # COUNT
  local lines=$(($(wc -l <lengths) + $1))
  kill -USR1 $cued
  until (($(wc -l <lengths) >= lines)); do sleep 0.5; done
  sleep 1
}

# With its supervisor. Pages that both have count twice.
resident() { for pid in $(pgrep -P $tool) $tool; do awk '/VmRSS/ { printf "%.1f ", $2 / 1024 }' "/proc/$pid/status"; done; }

idle_cost() { # THREADS COMMAND...
  local command before
  echo "With $1 idle threads:"
  start_stalls futex 1 1 0 "$1"
  for command in "${@:2}"; do
    # shellcheck disable=SC2086 # it is a list of words
    start $command -p $cued
    sleep 3
    before=$(cpu_ns)
    sleep 40
    echo "  $command: $(jq -n "($(cpu_ns) - $before) / 40e9 * 1e5 | round / 1e3")% of one CPU; MiB resident: $(resident)"
    stop $tool
  done
  stop $cued
}

memory() { # OVER MILLISECONDS COUNT ROUNDS
  start_stalls futex "$2" "$3" $(($2 / 3))
  start lockfilter watch --dir incidents -p $cued --over "$1" --metrics metrics
  for _ in $(seq "$4"); do
    stall "$3"
    echo "  ${GUEST_NAME:-host}: after $(awk '/^lockfilter_stalls_total/ { sum += $2 } END { print sum }' metrics) stalls: $(resident)"
  done
  stop $tool $cued
}

catches() { # KIND MILLISECONDS OVER_MILLISECONDS [THREADS]
  start_stalls "$1" "$2" 20 400 "${4:-1000}"
  start lockfilter watch --dir incidents -p $cued --over "$3ms"
  stall 20
  stop $tool $cued
  jq -rs --arg kind "$1" --argjson over "$3" --slurpfile lengths <(tail -n +2 lengths) '
    def stalls: map(.repeats) | add;
    "  \($kind): \($lengths | map(. / 1e6 | round | select(. > $over)) | "\(length) stalls of \(min) to \(max)") ms; \(stalls) caught, " +
    "\(map(select(.root.comm == "holder")) | stalls // 0) with the right root"' incidents/*
}

# Each storm has a process of its own, and is 4 s of waits.
storms() { # KIND MILLISECONDS
  local caught=0
  for _ in {1..10}; do
    start_stalls "$1" "$2" $((4000 / $2)) $(($2 / 15))
    start lockfilter watch --dir incidents -p $cued
    stall $((4000 / $2))
    stop $tool $cued
    if cat incidents/* | jq -es 'length == 1 and .[0].trigger == "share" and .[0].root.comm == "holder"' >/dev/null; then ((++caught)); fi
  done
  echo "  $1, in waits of $2 ms: $caught of 10 are one incident, with the right root"
}

if [[ -n ${GUEST_NAME:-} ]]; then
  build=$1 PATH=$1:$PWD:$PATH
  bystanders "$build" "" "lockfilter watch --dir incidents" "perf lock contention -ab"
  memory 250ms 600 2 1
  exit
fi

build=$PWD/build share=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$share"' EXIT
cp "$(tools/build-perf)" "$share/perf"
(($# > 0)) || set -- 6.12 7.3
for kernel; do GUEST_SHARE=$share GUEST_ICOUNT=1 tools/guest "$kernel+transparent_hugepage=never" "$(realpath "$0")" "$build"; done

cd "$share"
PATH=$build:$share:$PATH
idle_cost 1000 "lockfilter watch --dir incidents" "lockfilter blame" "perf lock contention -b"
idle_cost 30000 "lockfilter watch --dir incidents"
echo "MiB resident, of watch and of its supervisor:"
memory 20ms 45 250 4
echo "Stalls at random times:"
for kind in mutex futex flock busy; do catches $kind 400 250; done
catches spin 200 125 # Its holder is one read, which a fast machine ends within 250 ms.
echo "Stalls that may be over before a snapshot of 15,000 threads is:"
catches vfork 375 250 15000
catches vfork 75 50 15000
echo "Storms:"
storms futex 150
storms mutex 15
