#!/usr/bin/env bash
# What blame -p costs on this machine, beside perf lock contention -b -o.
set -euo pipefail
source tests/bench/tools.bash
perf=$(tools/build-perf)
stalls=$PWD/build/examples/stalls
lockfilter=$PWD/build/lockfilter
load=$PWD/build/tests/bench/blame_load
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$scratch"' EXIT
cd "$scratch"

start_tool() { # TOOL PID
  case $1 in
    blame) start "$lockfilter" blame -p "$2" ;;
    perf) start "$perf" lock contention -b -o -p "$2" ;;
    alone) start sleep 1000 ;;
  esac
}

slowdown() { # WORKLOAD ROUNDS TOOL...
  local name time
  coproc "$load" "$1"
  local pid=$COPROC_PID
  for _ in $(seq "$2"); do
    for name in alone "${@:3}"; do
      start_tool "$name" "$pid"
      echo >&"${COPROC[1]}"
      read -r time <&"${COPROC[0]}"
      printf '%s ' "$time"
      stop "$tool"
    done
    echo
  done >"$scratch/times"
  kill "$pid"
  wait "$pid" || true
  jq -Rrs --arg name "$1" '
    def spread: sort | map(. * 1000 | round / 1000) |
      "\(.[length / 2 | floor]) (\(.[length / 4 | floor]) to \(.[length * 3 / 4 | floor]))";
    [splits("\n") | select(. != "") | [splits(" ") | select(. != "") | tonumber]] |
    "\($name): alone \(map(.[0]) | spread) ns a step; " +
    "times that with blame \(map(.[1] / .[0]) | spread)" +
    if .[0][2] then ", with perf \(map(.[2] / .[0]) | spread)" else "" end' "$scratch/times"
}

crowd() { # LOCKS
  "$stalls" stuck "$1" 10000 >"$scratch/ready" &
  local pid=$!
  until [[ -s $scratch/ready ]]; do sleep 0.1; done
  /usr/bin/time -f %M -o "$scratch/memory" "$lockfilter" blame -p $pid --duration 2s --top 0 --format json 2>/dev/null |
    jq -c '{locks: .lock_count, waiters: [.locks[].unfinished_waits] | add,
            unknown_percent: ((10000 * ([.locks[].unknown_ns] | add) / .wait_ns | round) / 100)} + .losses'
  echo "  at most $(($(<"$scratch/memory") / 1024)) MiB resident"
  echo "  waits that perf reports: $(timeout -s INT 4 "$perf" lock contention -b -o -x, -p $pid 2>&1 |
    awk -F, '/^[0-9]/ { sum += $1 } END { print sum + 0 }')"
  kill -KILL $pid
  wait $pid 2>/dev/null || true
  rm "$scratch/ready"
}

tools=(blame perf)
if [[ $("$perf" lock contention -b -o -- true 2>&1) == *"setup failed"* ]]; then
  echo "This kernel does not load the BPF of perf lock contention."
  tools=(blame)
fi
echo "CPU time, as the median (and quartiles) of interleaved rounds:"
slowdown calm 51 "${tools[@]}"
slowdown mapping 51 "${tools[@]}"
slowdown contended 21 "${tools[@]}"

echo "10,000 waiters, for one lock and for 1,000:"
crowd 1
crowd 1000

echo "Seconds for a run that watches nothing, as the mean of 10 rounds of 3:"
for _ in {1..10}; do
  hyperfine --shell=none --style=none --runs 3 --export-json "$scratch/round.json" \
    "$lockfilter blame -- true" "$perf lock contention -b -o -- true" 2>/dev/null
  cat "$scratch/round.json"
done | jq -rs '(map([.results[].mean]) | transpose | map(add / length * 1000 | round / 1000)) as [$blame, $perf] |
  "  blame \($blame); perf \($perf); ratio \($blame / $perf * 100 | round / 100)"'
