#!/usr/bin/env bash
# Our unwinder beside libdw's, and what a frame costs by each kind of rule.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bench=build/tests/bench/unwind_bench
forever=1000000000

gcc -O2 -Wa,--gsframe tests/bench/small_program.c -o "$scratch/small"
echo "A small program, with SFrame:"
$bench libdw 20000 "$scratch/small" $forever

g++ -std=c++20 -I. -Iinclude -E tests/bench/unwind.cpp -o "$scratch/source.ii"
echo "The C++ compiler:"
$bench libdw 20000 "$(g++ -print-prog-name=cc1plus)" -quiet -fpreprocessed -std=c++20 -O2 "$scratch/source.ii" -o /dev/null

gcc -O2 -Wa,--gsframe -fno-omit-frame-pointer tests/bench/small_program.c -o "$scratch/small"
echo "The small program's own frames, built for all three kinds of rule:"
$bench sources 10000 "$scratch/small" $forever
