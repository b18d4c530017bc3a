#!/usr/bin/env bash
# Guest instructions that timing holds adds, and their ratio to those of klockstat from libbpf-tools.
set -euo pipefail
tests/module/build build/module 6.12

# shellcheck disable=SC2016 # the guest's shell expands it
GUEST_ICOUNT=1 tools/guest 6.12 bash -ec 'insmod "$0/module/6.12/truth.ko"; "$0/tests/bench/holds_bench"' "$PWD/build"
