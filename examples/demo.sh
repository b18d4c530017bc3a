#!/usr/bin/env bash
# Finds who stalls a small application. Then records a real workload, CMake configuring this project, and
# shows what it does while it holds mmap_lock for writing. Run it as root from the top of the tree.
# usage: examples/demo.sh BUILD_FOLDER
set -euo pipefail
build=${1:?usage: examples/demo.sh BUILD_FOLDER}
PATH=$(realpath "$build"):$PATH
out=$build/demo
rm -rf "$out"
mkdir "$out"
trap '[[ -z ${app:-} ]] || kill "$app"; rm -rf "$out/configured"; chown -R --reference="$build" "$out"' EXIT

show() {
  local word line=$
  for word; do [[ $word == *[\(\ ]* ]] && line+=" '$word'" || line+=" $word"; done
  printf '\n%s\n' "$line" >&2
  "$@"
}

coproc "$build/examples/stalls" smaps
app=$COPROC_PID
read -r -u "${COPROC[0]}"
show lockfilter blame -p "$app" --duration 3s
kill "$app" && app=
show lockfilter record 'lock_held(mmap_lock):W' --call-graph auto,64K -N -o "$out/perf.data" -- \
  cmake -S . -B "$out/configured" -G Ninja -DLOCKFILTER_TESTS=OFF -DLOCKFILTER_BENCH=OFF >/dev/null
show lockfilter report -i "$out/perf.data"
show lockfilter report -i "$out/perf.data" --format html -o "$out/holders.html"
printf '\nOpen %s in a browser for the flame graph.\n' "$out/holders.html"
