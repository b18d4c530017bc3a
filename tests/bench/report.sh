#!/usr/bin/env bash
# Time and memory of `lockfilter report` beside `perf report --stdio`, on perf's recordings of one
# workload: about a million samples with stacks, and a tenth of that.
set -euo pipefail
PATH=$(dirname "$(tools/build-perf)"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

samples_in() { build/lockfilter report -i "$1" --by state --format json 2>/dev/null | jq .samples; }

record() { # FILE SIZE: a sample takes about 110 bytes. Stopping at a size makes perf report a failure.
  perf record -q -N --no-bpf-event -g -e cpu-clock -c 50000 -m 2M --max-size "$2" -o "$1" -- \
    stress-ng --quiet --temp-path "$scratch" --mmap 1 --dentry 1 --qsort 1 --timeout 600 2>/dev/null || [[ -s $1 ]]
}
record "$scratch/tenth" 10M
record "$scratch/whole" 104M

cost() { # COMMAND...: the CPU seconds and peak MiB of the median of three runs
  for _ in 1 2 3; do
    /usr/bin/time --format '%U %S %M' --output "$scratch/time" "$@" >/dev/null 2>&1
    awk '{ printf "%.2f %.0f\n", $1 + $2, $3 / 1024 }' "$scratch/time"
  done | sort -n | sed -n 2p
}

printf '%9s  %-52s %7s %6s %s\n' samples command 'CPU s' MiB 'time / ours'
for file in "$scratch/tenth" "$scratch/whole"; do
  samples=$(samples_in "$file")
  ours=
  for command in 'build/lockfilter report' 'perf report --stdio' 'perf report --stdio --no-children -g none'; do
    # shellcheck disable=SC2086 # one word an argument
    read -r seconds memory < <(cost $command -i "$file")
    ours=${ours:-$seconds}
    printf '%9d  %-52s %7s %6s %.1f\n' "$samples" "$command" "$seconds" "$memory" "$(jq -n "$seconds / $ours")"
  done
  echo "           $(build/lockfilter report -i "$file" --format folded 2>/dev/null | wc -l) distinct stacks"
done
