#!/usr/bin/env bash
# How the memory and the timers of blame and watch grow with the CPUs, while one lock is stuck.
set -euo pipefail
# shellcheck source=tests/bench/tools.bash
source "$(dirname "$0")/tools.bash"

if [[ -z ${GUEST_NAME:-} ]]; then
  for cpus in 2 8; do GUEST_CPUS=$cpus tools/guest 6.12 "$(realpath "$0")" "$PWD/build"; done
  exit
fi

build=$1 PATH=$1:/usr/sbin:$PATH
interrupts() { awk '/LOC:/ { for (i = 2; $i ~ /^[0-9]+$/; i++) sum += $i; print sum }' /proc/interrupts; }

echo "$(nproc) CPUs:"
"$build/examples/stalls" stuck 1 1 >ready &
stall=$!
until [[ -s ready ]]; do sleep 0.1; done
for command in "lockfilter blame -a" "lockfilter watch --dir incidents"; do
  # shellcheck disable=SC2086 # it is a list of words
  start $command
  sleep 3
  before=$(interrupts)
  sleep 4
  echo "  $command: $((($(interrupts) - before) / 4 / $(nproc))) timer interrupts a second on each CPU;" \
    "$(bpftool --json map show | jq 'map(.bytes_memlock) | add / 1024 | round') KiB of maps"
  stop $tool
  until [[ $(bpftool --json map show | jq 'map(select(.name == "lf_totals")) | length') == 0 ]]; do sleep 0.5; done
done
kill -KILL $stall
