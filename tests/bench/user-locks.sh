#!/usr/bin/env bash
# What blame -p costs programs that fight for pthread mutexes, beside a bpftrace script that traces futex calls, and
# how its total compares with a program's own.
set -euo pipefail
# shellcheck source=tests/bench/tools.bash
source "$(dirname "$0")/tools.bash"
self=$(realpath "$0") checkout=$PWD
lockfilter=${1:-$PWD/build/lockfilter}
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -KILL 2>/dev/null; rm -rf "$scratch"' EXIT
cd "$scratch"

# shellcheck disable=SC2016 # they are bpftrace's
script='tracepoint:syscalls:sys_enter_futex /pid == $1/ { @start[tid] = nsecs; @lock[tid] = args->uaddr }
  tracepoint:syscalls:sys_exit_futex /@start[tid]/ {
    @ns[@lock[tid], ustack(8)] = sum(nsecs - @start[tid]); delete(@start[tid]) }
  interval:ms:100 { printf("watching\n") }'

seconds() { # TOOL SYSBENCH_OPTION...: the time that sysbench gives for its work, with the tool attached from the start
  mkfifo "$scratch/go"
  { read -r <"$scratch/go" && exec sysbench "${@:2}" run; } >"$scratch/result" &
  local program=$!
  case $1 in
    blame) start "$lockfilter" blame -p $program ;;
    floor) start "$checkout/build/tests/bench/floor" target ;;
    bpftrace) start bpftrace -B line -e "$script" $program ;;
    alone) start sleep 1000 ;;
  esac
  echo >"$scratch/go"
  wait $program
  kill "$tool" 2>/dev/null || true
  wait "$tool" || true
  rm "$scratch/go"
  awk '/total time:/ { print $3 + 0 }' "$scratch/result"
}

slowdown() { # SYSBENCH_OPTION...
  for _ in $(seq "${ROUNDS:-9}"); do
    for tool in alone $tools; do printf '%s ' "$(seconds "$tool" "$@")"; done
    echo
  done | jq -Rrs --arg name "$*" --arg tools "$tools" '
    def spread: sort | map(. * 1000 | round / 1000) |
      "\(.[length / 2 | floor]) (\(.[length / 4 | floor]) to \(.[length * 3 / 4 | floor]))";
    [splits("\n") | select(. != "") | [splits(" ") | select(. != "") | tonumber]] |
    "sysbench \($name): alone \(map(.[0]) | spread) s",
    (. as $rounds | $tools | split(" ") | to_entries[] | (.key + 1) as $column |
      "  times that with \(.value): \($rounds | map(.[$column] / .[0]) | spread)")'
}

# bpftrace takes tracefs, and makes every task of the machine report its system calls, so it runs only in a guest.
if [[ -n ${GUEST_NAME:-} ]]; then
  tools="blame bpftrace" ROUNDS=1
  slowdown mutex --threads=4 --mutex-num=1 --mutex-locks=400000 --mutex-loops=100
  slowdown threads --threads=16 --events=100 --time=0
  exit
fi

tools="blame floor"
echo "Wall time, as the median (and quartiles) of interleaved rounds:"
slowdown mutex --threads=4 --mutex-num=1 --mutex-locks=400000 --mutex-loops=100
slowdown threads --threads=16 --events=1000 --time=0

echo "Total waiting:"
for scene in normal pi readers; do
  coproc "$checkout"/build/tests/unreported/mutexes $scene
  program=$COPROC_PID
  read -r <&"${COPROC[0]}"
  own() { kill -USR1 "$program" && read -r "$1" <&"${COPROC[0]}"; }
  : >"$scratch/out"
  "$lockfilter" blame -p "$program" --format json >"$scratch/found" 2>"$scratch/out" &
  until grep -q watching "$scratch/out"; do sleep 0.01; done
  own before
  sleep 5
  own after
  kill -INT $! && wait $!
  # shellcheck disable=SC2154 # own() reads them
  jq -r --arg scene $scene --argjson own $((after - before)) \
    '"  \($scene): blame \(.locks[0].wait_ns / 1e6 | round) ms, the program \($own / 1e6 | round) ms, ratio \(.locks[0].wait_ns / $own * 1000 | round / 1000)"' "$scratch/found"
  kill "$program"
  wait "$program" || true
done

echo "Instructions, in a guest with one CPU:"
GUEST_ICOUNT=1 "$checkout/tools/guest" 6.12 "$self" "$lockfilter"
