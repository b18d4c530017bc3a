#!/usr/bin/env bash
# Guest instructions that hooks add, beside our rewrite of the design proposed for perf.
set -euo pipefail
tests/module/build build/module 6.12

for guest in 6.12 6.12+preempt=full; do
  echo "$guest"
  # shellcheck disable=SC2016 # the guest's shell expands it
  GUEST_ICOUNT=1 tools/guest "$guest" bash -ec 'insmod "$0/module/6.12/truth.ko"
    sysctl -q kernel.pid_max=4194304; mkdir -p /tmp/tree/{1..20}; for file in /tmp/tree/{1..20}/{1..50}; do echo text >"$file"; done
    "$0/tests/bench/hooks_bench"' "$PWD/build"
done
