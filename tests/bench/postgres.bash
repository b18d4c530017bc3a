# shellcheck shell=bash
# Debian's PostgreSQL for the benchmarks, as "./dev test --full wakers_test" has fetched it. It refuses to run as root.

start_postgres() { # FOLDER: sets server to its PID, and pgbench to the command that loads it
  cp -r build/postgres/usr/{lib,share} "$1"
  chown -R 65534 "$1"
  local bin as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups env --chdir=/)
  bin=$(echo "$1"/lib/postgresql/*/bin)
  "${as_nobody[@]}" "$bin/initdb" --no-sync --username=test --auth=trust --locale=C "$1/data" >/dev/null
  "${as_nobody[@]}" "$bin/postgres" -D "$1/data" -h 127.0.0.1 -p 54329 -k '' -c synchronous_commit=off -c autovacuum=off 2>/dev/null &
  # shellcheck disable=SC2034 # the caller's
  server=$!
  pgbench=(env PGDATABASE=postgres "$bin/pgbench" -h 127.0.0.1 -p 54329 -U test)
  until "${pgbench[@]}" --initialize --scale=10 --quiet 2>/dev/null; do sleep 0.2; done
}
