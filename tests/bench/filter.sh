#!/usr/bin/env bash
# The filter's cost for each sample and at start-up, beside perf's own BPF filter.
set -euo pipefail
perf=$(tools/build-perf)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

build/tests/bench/filter_bench "$perf"

record="$perf record -q -B -N --no-bpf-event -o $scratch/data -e cpu-clock"
# Most of the time goes to waiting for grace periods, which come in steps and drift. So take means, in turns.
for _ in {1..30}; do
  hyperfine --shell=none --style=none --runs 2 --export-json "$scratch/round.json" \
    "$record -- true" \
    "$record --filter 'period > 0' -- true" \
    "build/lockfilter run 'period > 0' -- $record -- true" \
    "build/lockfilter run 'lock_held(mmap_lock):W' -- $record -- true" 2>/dev/null
  cat "$scratch/round.json"
done >"$scratch/times.json"
jq -rs '(map([.results[].mean * 1000]) | transpose | map(add / length)) as [$plain, $perf, $field, $lock]
  | def added(ms): "\(ms - $plain | round) ms, ratio \((ms - $plain) / ($perf - $plain) * 100 | round / 100)";
  "\nstart-up added to perf record", "  perf --filter            \(added($perf))",
  "  lockfilter, a field      \(added($field))", "  lockfilter, mmap_lock:W  \(added($lock))"' "$scratch/times.json"

largest='cpu == 0 && lock_held(rcu):R && context == task && uid == 0'
for i in {1..63}; do largest="(period > $i && lock_held(mmap_lock):W || comm ~ \"a*$i\" && $largest || tid == $i)"; done
echo
echo "seconds to compile and load 256 predicates, in emulated guests"
for kernel in 6.1 6.12 6.12-rt 7.3; do
  # The first run brings the binary into the guest's page cache.
  # shellcheck disable=SC2016 # the guest's shell expands it
  tools/guest "$kernel" bash -c '"$0" --version >/dev/null; TIMEFORMAT="  $GUEST_NAME: %R"
    time "$0" run "$1" -- true 2>&1 | grep -q "opened no sampling event"' "$PWD/build/lockfilter" "$largest"
done
