#!/usr/bin/env bash
# `lockfilter record -g` beside `perf record --call-graph dwarf` on the C++ compiler, keeping every sample;
# then the recorder's memory as short processes come and go.
set -euo pipefail
PATH=$(dirname "$(tools/build-perf)"):$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export HOME=$scratch # Both tools start with an empty build-ID cache.
always='pid > 0'

g++ -std=c++20 -I. -Iinclude -E tests/bench/unwind.cpp -o "$scratch/source.ii"
compile=("$(g++ -print-prog-name=cc1plus)" -quiet -fpreprocessed -std=c++20 -O2 "$scratch/source.ii" -o /dev/null)

cpu_seconds() { # WORKLOAD_TIMES COMMAND...: the command's own, without those of its workload
  /usr/bin/time --format '%U %S' --output "$scratch/all" "${@:2}" >"$scratch/out" 2>/dev/null
  paste "$scratch/all" "$1" | awk '{ print $1 + $2 - $3 - $4 }'
}
timed=(/usr/bin/time --format '%U %S' --output "$scratch/inner")
since_workload() { jq -n "$EPOCHREALTIME - $(date --reference "$scratch/inner" +%s.%N)"; }

perf_record=$(cpu_seconds "$scratch/inner" perf record --call-graph dwarf -e cpu-clock -o "$scratch/perf.data" -- "${timed[@]}" "${compile[@]}")
perf_report=$(cpu_seconds /dev/null perf report -i "$scratch/perf.data" --stdio --no-inline --no-children)
perf_wait=$(since_workload)
perf_samples=$(perf script -i "$scratch/perf.data" -F tid --hide-call-graph | wc -l)
perf_bytes=$(($(stat -c %s "$scratch/perf.data") / perf_samples))
rm -r "$scratch/.debug"

our_record=$(cpu_seconds "$scratch/inner" build/lockfilter record "$always" -g --no-off-cpu -e cpu-clock -o "$scratch/our.data" \
  --format json -- "${timed[@]}" "${compile[@]}")
cp "$scratch/out" "$scratch/summary"
our_report=$(cpu_seconds /dev/null build/lockfilter report -i "$scratch/our.data" --top 0)
our_wait=$(since_workload)
read -r our_samples our_bytes our_lost < <(jq -r '"\(.kept) \(.bytes / .kept | floor) \(.lost)"' "$scratch/summary")

printf '%-11s %8s %13s %12s %12s %15s\n' '' samples bytes/sample 'record CPU s' 'report CPU s' 'end to report s'
printf '%-11s %8d %13d %12.2f %12.2f %15.2f\n' perf "$perf_samples" "$perf_bytes" "$perf_record" "$perf_report" "$perf_wait" \
  lockfilter "$our_samples" "$our_bytes" "$our_record" "$our_report" "$our_wait"
printf 'perf takes %.0f times the bytes, %.1f times the CPU time, %.1f times as long to a report; lockfilter lost %d samples\n\n' \
  "$(jq -n "$perf_bytes / $our_bytes")" "$(jq -n "($perf_record + $perf_report) / ($our_record + $our_report)")" \
  "$(jq -n "$perf_wait / $our_wait")" "$our_lost"

for count in 1000 10000 30000; do
  /usr/bin/time --format %M --output "$scratch/peak" build/lockfilter record "$always" -g -e cpu-clock \
    -o "$scratch/our.data" --format json -- sh -c "for i in \$(seq $count); do /bin/true; done" >"$scratch/out" 2>/dev/null
  jq -r --argjson peak "$(cat "$scratch/peak")" \
    '"'$count' processes: \($peak / 1024 | round) MiB at most, \(.kept + .off_cpu_intervals) stacks, \(.lost) lost"' "$scratch/out"
done
