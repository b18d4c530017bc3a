# shellcheck shell=bash
# Starts and stops a tool whose cost is measured. Its output goes to the file "out".

start() { # COMMAND...: sets tool, and returns once that has started. perf does not say when, but only then does it pause.
  : >out
  "$@" >out 2>&1 &
  tool=$!
  until grep -qE 'watching|pause|nanosleep|sigsuspend' out "/proc/$tool/wchan"; do
    kill -0 $tool || { cat out >&2 && exit 1; }
    sleep 0.1
  done
}

stop() { # PID...
  kill "$@"
  wait "$@" || true
}

# With its supervisor.
cpu_ns() { for pid in $tool $(pgrep -P "$tool"); do cat "/proc/$pid"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f", sum }'; }

# In a guest that counts instructions: what each tool costs the steps of blame_load, as a ratio to those alone.
bystanders() { # BUILD WHEN TOOL...
  local command
  "$1/tests/bench/blame_load" steps >results
  for command in "${@:3}"; do
    # shellcheck disable=SC2086 # it is a list of words
    start $command
    sleep 1
    "$1/tests/bench/blame_load" steps >>results
    stop $tool
  done
  jq -Rrs --arg when "$GUEST_NAME$2" '
    [["a pipe round trip", "a map and unmap", "an uncontended mutex", "an uncontended pthread mutex", "a computation"]] +
    [splits("\n") | select(. != "") | [splits(" ") | select(. != "") | tonumber]] | transpose[] | .[1] as $alone |
    "\($when)  \(.[0]): alone \($alone | round); times that with " +
    ([$ARGS.positional, .[2:]] | transpose | map("\(.[0]) \(.[1] / $alone * 1000 | round / 1000)") | join(", "))' \
    results --args -- "${@:3}"
}
