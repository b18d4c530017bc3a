#!/usr/bin/env bash
# Whether watch keeps quiet beside a healthy load: a build of this project, nginx, and pgbench with clients that only read.
# usage: watch-healthy.sh [SECONDS]
set -euo pipefail
source tests/bench/postgres.bash
seconds=${1:-600} scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill -QUIT 2>/dev/null; wait; rm -rf "$scratch"' EXIT

start_postgres "$scratch"
# nginx makes itself the owner of its folder, which would lock PostgreSQL out.
mkdir "$scratch/nginx"
cat >"$scratch/nginx/nginx.conf" <<EOF
daemon off; user root; worker_processes 2; pid nginx.pid; events {}
http {
  access_log access.log;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen 127.0.0.1:54331; root $PWD; }
}
EOF
build/nginx/usr/sbin/nginx -p "$scratch/nginx" -e stderr -c nginx.conf &
cmake -G Ninja -B "$scratch/build" >/dev/null

keep_building() {
  while ninja -C "$scratch/build" -j 2 && ninja -C "$scratch/build" clean; do :; done
}

build/lockfilter watch -p $$ --dir "$scratch/incidents" --metrics "$scratch/metrics" &
watch=$!
wrk --threads 1 --connections 8 --duration "${seconds}s" http://127.0.0.1:54331/README.md >"$scratch/wrk" &
requests=$!
"${pgbench[@]}" --no-vacuum --select-only --client 4 --time "$seconds" >"$scratch/pgbench" &
queries=$!
export -f keep_building
scratch=$scratch timeout "$seconds" bash -c keep_building >"$scratch/ninja" 2>&1 || true
wait $requests $queries
kill $watch
wait $watch

echo "$(grep -c '^\[' "$scratch/ninja") steps of the build;" \
  "$(awk '/^Requests.sec/ { printf "%.0f", $2 }' "$scratch/wrk") requests and" \
  "$(awk '/^tps/ { printf "%.0f", $3 }' "$scratch/pgbench") queries a second"
echo "watch woke $(awk '/^lockfilter_wakeups_total/ { print $2 }' "$scratch/metrics") times," \
  "and saved $(find "$scratch/incidents" -name '*.json' | wc -l) incidents"
