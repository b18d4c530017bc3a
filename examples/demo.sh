#!/usr/bin/env bash
# Finds who stalls a small application, and follows two chains of waits. Then records a real workload, CMake
# configuring this project, and shows what it does while it holds mmap_lock for writing. Run it as root from the
# top of the tree.
# usage: examples/demo.sh BUILD_FOLDER
set -euo pipefail
build=${1:?usage: examples/demo.sh BUILD_FOLDER}
PATH=$(realpath "$build"):$PATH
out=$build/demo
rm -rf "$out"
mkdir "$out"
files=$(mktemp -d /dev/shm/demo.XXX)
trap '[[ -z ${app:-} ]] || stop; rm -rf "$out/configured" "$files"; chown -R --reference="$build" "$out"' EXIT

show() {
  local word line=$
  for word; do [[ $word == *[\(\ ]* ]] && line+=" '$word'" || line+=" $word"; done
  printf '\n%s\n' "$line" >&2
  "$@"
}

start() { # STALL...
  coproc "$build/examples/stalls" "$@"
  app=$COPROC_PID
  read -r -u "${COPROC[0]}"
}

stop() {
  kill "$app"
  wait "$app" || true
  app=
}

start smaps
show lockfilter blame -p "$app" --duration 3s
stop
start renames "$files"
show lockfilter blame -p "$app" --duration 2s
stop
start vfork
show lockfilter why -p "$app"
stop
show lockfilter record 'lock_held(mmap_lock):W' --call-graph auto,64K -N -o "$out/perf.data" -- \
  cmake -S . -B "$out/configured" -G Ninja -DLOCKFILTER_TESTS=OFF -DLOCKFILTER_BENCH=OFF >/dev/null
show lockfilter report -i "$out/perf.data"
show lockfilter report -i "$out/perf.data" --format html -o "$out/holders.html"
printf '\nOpen %s in a browser for the flame graph.\n' "$out/holders.html"
