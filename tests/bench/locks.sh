#!/usr/bin/env bash
# How many static locks lockfilter knows, by DWARF, and what finding one costs.
# usage: locks.sh [KERNEL...]; one for arm64 takes the build of "./dev test --arch arm64".
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

(($# > 0)) || set -- 6.1 6.12-rt 6.12
for kernel; do
  build=$PWD/build
  [[ $kernel != arm64-* ]] || build+=/arm64
  echo "$kernel, live, with KASLR"
  vmlinux=$(tools/fetch-kernel "$kernel" debug)/vmlinux
  # shellcheck disable=SC2016 # the guest's shell expands it
  GUEST_SHARE=$scratch tools/guest "$kernel" sh -c 'cat /proc/kallsyms >kallsyms && "$0" locks --format json >locks.json' \
    "$build/lockfilter"
  build/tests/bench/locks_bench "$vmlinux" "$scratch/kallsyms" "$scratch/locks.json"
done

medians() { # Prints each command's median in ms.
  hyperfine --shell=none --style=none --warmup 2 --runs 20 --export-json "$scratch/times.json" "$@" 2>/dev/null
  jq -r '[.results[].median * 1000 | round] | @tsv' "$scratch/times.json"
}

read -r reading resolving < <(medians 'cat /proc/kallsyms' "build/lockfilter compile 'lock_held(cgroup_mutex)'")
peak=$(/usr/bin/time --format=%M build/lockfilter compile 'lock_held(cgroup_mutex)' 2>&1 >/dev/null)
echo "natively: cat /proc/kallsyms $reading ms, so the target is $((2 * reading + 100)) ms"
echo "  one lock by call sites: $resolving ms, $((peak / 1024)) MB"

# Nine more copies of the symbols, each as a module.
{
  cat "$scratch/kallsyms"
  for i in {9..1}; do
    awk -v i="$i" '{ printf "ffffffffc%d%s %s %s_%d\t[module%d]\n", i, substr($1, 11), $2, $3, i, i }' "$scratch/kallsyms"
  done
} >"$scratch/longer"
read -r short long < <(medians "build/lockfilter compile 'lock_held(cgroup_mutex)' --kallsyms $scratch/"{kallsyms,longer})
echo "kallsyms of $(wc -l <"$scratch/kallsyms") lines: $short ms; of $(wc -l <"$scratch/longer") lines: $long ms"
