#!/usr/bin/env bash
# What blame -a costs tasks that wait for nothing, beside perf lock contention -abo. In guests, since it watches the
# whole machine.
# usage: blame-bystanders.sh [KERNEL...]
set -euo pipefail

if [[ -z ${GUEST_NAME:-} ]]; then
  share=$(mktemp -d)
  trap 'rm -rf "$share"' EXIT
  cp "$(tools/build-perf)" "$share/perf"
  (($# > 0)) || set -- 6.12 7.3
  for kernel; do
    GUEST_SHARE=$share GUEST_ICOUNT=1 tools/guest "$kernel" "$(realpath "$0")" instructions "$PWD/build"
    GUEST_SHARE=$share tools/guest "$kernel" "$(realpath "$0")" interrupts "$PWD/build"
  done
  exit
fi

build=$2

# Each prints one line of numbers, alone and under each tool. This prints the first, and the others as ratios.
compare() { # NAMES COMMAND...
  local run=(sh -c '"$@" >>results' sh "${@:2}")
  : >results
  "${run[@]}"
  "$build/lockfilter" blame -a -- "${run[@]}" >/dev/null 2>&1
  ./perf lock contention -abo -- "${run[@]}" >/dev/null 2>&1
  jq -Rrs --arg names "$1" --arg kernel "$GUEST_NAME" '
    [$names | split(",")] + [splits("\n") | select(. != "") | [splits(" ") | select(. != "") | tonumber]] | transpose[] |
    def ratio($value): $value / .[1] * 10000 | round / 10000;
    "\($kernel)  \(.[0]): alone \(.[1] | round); times that with blame \(ratio(.[2])), with perf \(ratio(.[3]))"' results
}

if [[ $1 == instructions ]]; then
  compare "a pipe round trip,a map and unmap,an uncontended mutex,an uncontended pthread mutex,a computation" "$build/tests/bench/blame_load" steps
  "$build/examples/stalls" stuck 500 500 >ready &
  until [[ -s ready ]]; do sleep 0.1; done
  stuck="while 500 locks are stuck"
  compare "$stuck: a pipe round trip,$stuck: a map and unmap,$stuck: an uncontended mutex,$stuck: an uncontended pthread mutex,$stuck: a computation" \
    sh -c "sleep 1; $build/tests/bench/blame_load steps"
  kill -KILL $!
  wait $! 2>/dev/null || true
  rm ready
else
  # It starts with waits, so that the timers have run.
  # shellcheck disable=SC2016 # the inner shell expands them
  compare "timer interrupts in 10 idle seconds" sh -c '
    count() { awk "/LOC:/ { print \$2 + \$3 }" /proc/interrupts; }
    timeout 1 "$0" once >/dev/null; sleep 1; before=$(count); sleep 10; echo $(($(count) - before))' "$build/examples/stalls"
fi
