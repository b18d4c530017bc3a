#!/usr/bin/env bash
# Whom blame and perf lock contention -b -t -o put first, in stalls whose culprit is known.
set -euo pipefail

if [[ -z ${GUEST_NAME:-} ]]; then
  share=$(mktemp -d)
  trap 'rm -rf "$share"' EXIT
  cp "$(tools/build-perf)" "$share/perf"
  GUEST_SHARE=$share tools/guest 6.12 "$(realpath "$0")" "$PWD/build"
  exit
fi

build=$1
stalls=$build/examples/stalls
row() { printf '%-10s %-8s %-19s %-19s %8s %9s %9s %6s\n' "$@"; }

# Both tools watch one cgroup, so that neither counts the other's own waits. One runs inside the other, and
# the command makes the whole stall between them.
mkdir /sys/fs/cgroup/watched
enter='echo 0 >/sys/fs/cgroup/watched/cgroup.procs'
compare() { # STALL CULPRIT COMMAND [BLAME_OPTION...]
  "$build/lockfilter" blame -G /watched --format json --top 0 "${@:4}" -- \
    sh -c "./perf lock contention -a -G watched -b -t -o -x '|' --output perf.txt -- sh -c '$enter; $3' >/dev/null 2>&1; true" \
    >blame.json 2>/dev/null
  # shellcheck disable=SC2046 # one word a column
  row "$1" "$2" $(jq -r --rawfile perf perf.txt --arg narrowed "${4:-}" '
    def round_to($places): . * pow(10; $places) | round / pow(10; $places);
    [$perf | splits("\n") | select(test("^[0-9]")) | split("| ")] as $owners |
    ($owners | map(.[1] | tonumber) | add // 0) as $total | .locks[0] as $lock |
    ($lock.holders[0] | "\(.comm),\(.state)"), ($owners | max_by(.[1] | tonumber) | .[-1] // "-" | gsub(" "; "")),
    "\(100 * $lock.unknown_ns / $lock.wait_ns | round_to(1))%", (.wait_ns / 1e6 | round), ($total / 1e6 | round),
    (if $total > 0 and $narrowed == "" then .wait_ns / $total | round_to(3) else "-" end)' blame.json)
}

row stall culprit "blame's first" "perf's first" unknown "blame ms" "perf ms" ratio
compare cgroup mover "timeout 6 $stalls cgroup"
insmod "$GUEST_KERNEL"/modules/drivers/net/veth.ko*
for _ in {1..15}; do printf 'link add v0 type veth peer name v1\nlink del v0\n'; done >links
compare rtnl ip "$stalls rtnl & ip -batch links; kill \$!"
compare smaps scraper "timeout 6 $stalls smaps"
compare throttled scraper "timeout 6 $stalls throttled"
compare tasklist scanner "timeout -s KILL 8 $stalls tasklist" --lock tasklist_lock
compare once staller "$stalls once & sleep 2; kill -USR1 \$!; sleep 2; kill \$!" --over 100ms
sh -c "$enter; exec $stalls stuck" >ready &
until [[ -s ready ]]; do sleep 0.1; done
compare stuck sleeper "sleep 3"
kill $!
