#!/usr/bin/env bash
# What why -p costs on this machine, beside reading the kernel stack of each thread from /proc.
set -euo pipefail
lockfilter=$PWD/build/lockfilter
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null; rm -rf "$scratch"' EXIT

start() { # STALL...
  rm -f "$scratch/ready"
  build/examples/stalls "$@" >"$scratch/ready" &
  stall=$!
  until [[ -s $scratch/ready ]]; do sleep 0.1; done
  sleep 1
}

stop() {
  kill -KILL "$stall"
  wait "$stall" 2>/dev/null || true
  sleep 2
}

medians() { # COMMAND...: in ms, of 5 interleaved rounds of 3
  for _ in {1..5}; do
    hyperfine --shell=none --style=none --runs 3 --export-json "$scratch/round.json" "$@" 2>/dev/null
    cat "$scratch/round.json"
  done | jq -rs 'map([.results[].times]) | transpose | map(flatten | sort | .[length / 2 | floor] * 1000 | round) | @tsv'
}

crowd() { # LOCKS THREADS
  local why stacks
  start stuck "$1" "$2"
  printf '%s\n' "/proc/$stall/task/"*/stack >"$scratch/stacks"
  read -r why stacks < <(medians "$lockfilter why -p $stall" "xargs -a $scratch/stacks cat")
  /usr/bin/time -f %M -o "$scratch/memory" "$lockfilter" why -p "$stall" --format json >"$scratch/found"
  echo "$2 threads on $1 locks: why $why ms, $((why - start_up)) beyond start-up; the stacks $stacks ms;" \
    "$(jq '[.chains[].victims] | add' "$scratch/found") victims found; $(($(<"$scratch/memory") / 1024)) MiB resident"
  stop
}

start stuck 1 1
read -r start_up symbols < <(medians "$lockfilter why -p $stall" "cat /proc/kallsyms")
echo "start-up, with one thread that is stuck: $start_up ms; cat /proc/kallsyms $symbols ms"
stop
crowd 1 1000
crowd 1 10000
crowd 1000 10000

start vfork 1000
echo "a chain of 1,000: $(medians "$lockfilter why -p $stall") ms, and this answer:"
"$lockfilter" why -p "$stall"
stop
