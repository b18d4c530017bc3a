# For "promtool test rules". There is a scrape each minute, from minute 0 to 40, and a scrape that fails leaves
# "stale". LockStall must never fire, or else from the minute of the stall for about ten.
rule_files: [../../tools/packaging/lockfilter.rules.yml]
evaluation_interval: 1m
tests:
  - name: a scrape is missed, long after a stall
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x14 stale 960+60x24}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x14 stale -9000x24}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x14 stale 1x24}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h]))
        eval_time: 40m
        exp_samples: []

  - name: Prometheus starts, or is down for a quarter of an hour, long after a stall
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x4 _x15 1200+60x20}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x4 _x15 -9000x20}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x4 _x15 1x20}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h]))
        eval_time: 40m
        exp_samples: []

  - name: watch restarts, long after a stall
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x14 890x25}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x14 stale}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h]))
        eval_time: 40m
        exp_samples: []

  - name: the first stall
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x40}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: _x3 1x37}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h])) >= bool 9
        eval_time: 40m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="LockStall"} unless ALERTS offset 1m)
        eval_time: 3m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 14m
        exp_samples: []

  - name: the first stall, in a missed scrape, and then another is missed
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x13 stale 900+60x2 stale 1140+60x21}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x13 stale -9000x2 stale -9000x21}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: _x15 1x2 stale 1x21}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h])) >= bool 9
        eval_time: 40m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="LockStall"} unless ALERTS offset 1m)
        eval_time: 15m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 26m
        exp_samples: []

  - name: the second stall
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x40}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x14 2x25}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h])) >= bool 9
        eval_time: 40m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="LockStall"} unless ALERTS offset 1m)
        eval_time: 15m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 26m
        exp_samples: []

  - name: watch restarts and sees a stall between two scrapes, so the count stays the same
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x14 890x25}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x40}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h])) >= bool 9
        eval_time: 40m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="LockStall"} unless ALERTS offset 1m)
        eval_time: 15m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 26m
        exp_samples: []

  - name: the first stall since a restart
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x40}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x4 290x35}
      - {series: 'lockfilter_stalls_total{instance="a",class="futex",cause="disk"}', values: 1x4 stale _x14 1x20}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockStall"}[1h])) >= bool 9
        eval_time: 40m
        exp_samples: [{value: 1}]
      - expr: count(ALERTS{alertname="LockStall"} unless ALERTS offset 1m)
        eval_time: 20m
        exp_samples: [{value: 1}]
      - expr: ALERTS
        eval_time: 31m
        exp_samples: []

  - name: a hang, in which every third scrape is missed
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0 60 stale 180 240 stale 360 420 stale 540}
      - {series: 'lockfilter_stalls_in_progress{instance="a",class="futex",cause="disk"}', values: 1 1 stale 1 1 stale 1 0 stale 0}
    promql_expr_test:
      - expr: sum(count_over_time(ALERTS{alertname="LockHang",alertstate="firing"}[1h]))
        eval_time: 9m
        exp_samples: [{value: 5}]

  - name: watch restarts just after a hang has begun, and finds none
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x9}
      - {series: 'lockfilter_stalls_in_progress{instance="a",class="futex",cause="disk"}', values: 1 stale}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="LockHang",alertstate="firing"}[1h])
        eval_time: 9m
        exp_samples: []

  - name: the first stall of a neighbour counts whole, and an old one that a missed scrape hid does not
    interval: 1m
    input_series:
      - {series: 'lockfilter_heartbeat_timestamp_seconds{instance="a"}', values: 0+60x14 stale 960+60x24}
      - {series: 'lockfilter_start_time_seconds{instance="a"}', values: -9000x14 stale -9000x24}
      - {series: 'lockfilter_stalled_seconds_total{instance="a",victim="web",root="old",cause="disk"}', values: 90x14 stale 90x24}
      - {series: 'lockfilter_stalled_seconds_total{instance="a",victim="web",root="new",cause="disk"}', values: _x29 30x11}
    promql_expr_test:
      - expr: victim:lockfilter_stalled_seconds:rate5m * 300
        eval_time: 20m
        exp_samples: [{labels: '{instance="a",victim="web"}', value: 0}]
      - expr: root:lockfilter_stalled_seconds:rate5m * 300 > 0
        eval_time: 31m
        exp_samples: [{labels: '{instance="a",root="new"}', value: 30}]
