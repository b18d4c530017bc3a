#!/usr/bin/env bash
# What following wakers costs PostgreSQL and memcached at full load, beside perf sched record and the floor. Then the
# tests' table of stalls, and their calm servers for a minute each.
set -euo pipefail
source tests/bench/postgres.bash
lockfilter=${1:-$PWD/build/lockfilter}
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -QUIT 2>/dev/null; wait; rm -rf "$scratch"' EXIT

# Each request is two packets on the loopback.
rate() {
  local before start=$EPOCHREALTIME
  before=$(</sys/class/net/lo/statistics/tx_packets)
  sleep 0.7
  echo "$before $(</sys/class/net/lo/statistics/tx_packets) $start $EPOCHREALTIME" | awk '{ printf "%.0f", ($2 - $1) / 2 / ($4 - $3) }'
}

rate_with() { # TOOL PID
  case $1 in
    blame) "$lockfilter" blame --tree -p "$2" &>"$scratch/out" & ;;
    floor) build/tests/bench/floor target &>"$scratch/out" & ;;
    perf) perf sched record -o "$scratch/perf.data" -p "$(pgrep -d, -P "$2" | sed 's/$/,/')$2" &>"$scratch/out" & ;;
  esac
  local tool=$!
  sleep 2
  rate
  kill $tool || { cat "$scratch/out" >&2 && exit 1; }
  wait $tool || true
}

# The machine's speed drifts, so each rate is set against those just before and after it.
throughput() { # NAME PID
  local tool before with after
  after=$(rate)
  for _ in $(seq "${ROUNDS:-15}"); do
    for tool in ${TOOLS:-blame floor perf}; do
      before=$after with=$(rate_with "$tool" "$2") after=$(rate)
      echo "[$before, $with, $after, \"$tool\"]"
    done
  done | jq -rs --arg name "$1" '
      def spread: sort | map(. * 1000 | round / 1000) |
        "\(.[length / 2 | floor]) (\(.[length / 4 | floor]) to \(.[length * 3 / 4 | floor]))";
      group_by(.[3])[] |
      "\($name): alone \(map(.[0]) | spread) a second; times that with \(.[0][3]): \(map(2 * .[1] / (.[0] + .[2])) | spread)"'
}

start_postgres "$scratch"
"${pgbench[@]}" -n -c 8 -j 2 -T 10000 &>/dev/null &
load=$!
sleep 2
throughput pgbench $server
kill $load
kill -QUIT $server

build/memcached/usr/bin/memcached -u root -l 127.0.0.1 -p 54330 &
server=$!
sleep 0.5
memcaslap --servers=127.0.0.1:54330 --threads=2 --concurrency=16 --time=10000s &>/dev/null &
load=$!
sleep 2
throughput memcached $server
kill $load $server

[[ -z ${ONLY_COST:-} ]] || exit 0
for _ in {1..5}; do
  build/tests/wakers/wakers_test --gtest_filter='*/Wakers.*:*Held*:*TakenByWith:*Safepoint:Sqlite.*:Musl.*:Postgres.*-*Calm' || true
done | awk '
  /^the culprit has/ { share = $4 + 0 }
  /^\[ RUN/ { name = $4; share = -1 }
  /^\[ +(OK|FAILED) .* ms\)$/ && share >= 0 { right[name] += $2 == "OK"; if (!runs[name]++ || share < least[name]) least[name] = share }
  END { for (name in runs) print name ": right in " right[name] " of " runs[name] ", with at least " least[name] "%" }' | sort
CALM_SECONDS=60 build/tests/wakers/wakers_test --gtest_filter='*Calm*' | grep -E '^\[ +(OK|FAILED) '
