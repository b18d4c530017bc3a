#!/usr/bin/env bash
# `lockfilter record -g` beside `perf record -g`: file size and added CPU time when about 1% of samples
# match, and how many samples a second it can keep.
set -euo pipefail
PATH=$(dirname "$(tools/build-perf)"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
workload=build/tests/record/record_workload
filter='lock_held(mmap_lock):W'
runs=${RUNS:-7}

record() { build/lockfilter record "$filter" -g -e cpu-clock -o "$scratch/lockfilter.data" --format json "$@" 2>/dev/null; }

# The user time between two holds that makes them 1% of all. Each guess corrects the one before.
spins=100000
for rounds in 500 30 30; do
  spins=$(record -- $workload protect $rounds "$spins" | jq "$spins * 99 * .kept / (.seen - .kept) | floor")
done
rounds=$(record -- $workload protect 10 "$spins" | jq '10 * 20000 / .seen | floor')

measure() { # NAME [RECORDER...]: appends the CPU seconds of all, and of the workload alone
  /usr/bin/time --format '%U %S' --output "$scratch/all" "${@:2}" \
    /usr/bin/time --format '%U %S' --output "$scratch/inner" $workload protect "$rounds" "$spins" >"$scratch/out" 2>/dev/null
  paste "$scratch/all" "$scratch/inner" | awk '{ print $1 + $2 - $3 - $4, $3 + $4 }' >>"$scratch/$1.times"
}

median() { cut -d ' ' -f "$2" "$scratch/$1.times" | sort -g | sed -n "$((runs / 2 + 1))p"; }

for _ in $(seq "$runs"); do
  measure bare
  measure perf perf record -g -e cpu-clock -o "$scratch/perf.data" --
  measure lockfilter build/lockfilter record "$filter" -g -e cpu-clock -o "$scratch/lockfilter.data" --format json --
done
jq -r '"\(.kept) of \(.seen) samples match, at 4000 Hz. CPU seconds are medians of '"$runs"' runs."' "$scratch/out"
printf '%-11s %9s %9s %9s %9s\n' '' bytes recorder workload added
printf '%-11s %9s %9s %9.2f\n' bare - - "$(median bare 2)"
for tool in perf lockfilter; do
  printf '%-11s %9d %9.2f %9.2f %9.2f\n' $tool "$(stat -c %s "$scratch/$tool.data")" "$(median $tool 1)" "$(median $tool 2)" \
    "$(jq -n "$(median $tool 1) + $(median $tool 2) - $(median bare 2)")"
done
printf "perf's file is %.0f times the size\n\n" \
  "$(jq -n "$(stat -c %s "$scratch/perf.data") / $(stat -c %s "$scratch/lockfilter.data")")"

# A virtual machine's timer cannot fire 50,000 times a second, so page faults supply the samples.
for options in '-g -c 4' '-g -c 3' '-g -c 2' '-g -c 1' '--call-graph fp -c 1'; do
  # shellcheck disable=SC2086 # one word an argument
  build/lockfilter record "!$filter" -e faults $options -o "$scratch/lockfilter.data" --format json --duration 3s \
    -- $workload touch 2>/dev/null |
    jq -r --arg options " $options" '"\(.kept * 1e9 / .duration_ns | floor) kept a second, \(.lost) lost:\($options)"'
done
