# Recording and alert rules for the metrics of lockfilter watch. List this file under rule_files in prometheus.yml.
groups:
  - name: lockfilter-records
    rules:
      # How many tasks are stalled on average. A series starts at its first stall, which rate() alone would miss.
      - record: victim_root_cause:lockfilter_stalled_seconds:rate5m
        expr: |
          (
            (lockfilter_stalled_seconds_total unless lockfilter_stalled_seconds_total offset 5m) / 300
            and ignoring (victim, root, cause)
              (lockfilter_heartbeat_timestamp_seconds offset 5m or time() - lockfilter_start_time_seconds < 300)
          )
          or rate(lockfilter_stalled_seconds_total[5m])
      - record: victim:lockfilter_stalled_seconds:rate5m
        expr: sum without (root, cause) (victim_root_cause:lockfilter_stalled_seconds:rate5m)
      - record: root:lockfilter_stalled_seconds:rate5m
        expr: sum without (victim, cause) (victim_root_cause:lockfilter_stalled_seconds:rate5m)
  - name: lockfilter
    rules:
      - alert: LockStall
        # A series starts at its first stall, which increase() alone would miss. It is new if a scrape
        # had the heartbeat without it, which a missed scrape has not, or if watch itself is new.
        expr: |
          increase(lockfilter_stalls_total[10m]) > 0
          or (
            count_over_time(lockfilter_stalls_total[10m])
              < ignoring (class, cause) group_left () count_over_time(lockfilter_heartbeat_timestamp_seconds[10m])
            unless ignoring (class, cause) changes(lockfilter_start_time_seconds[10m]) > 0
          )
          or (lockfilter_stalls_total and ignoring (class, cause) time() - lockfilter_start_time_seconds < 600)
        labels:
          severity: warning
        annotations:
          summary: "Tasks on {{ $labels.instance }} stalled on {{ $labels.class }}, with the cause {{ $labels.cause }}"
          description: "There, run: sudo lockfilter report -i /var/lib/lockfilter"
      - alert: LockHang
        # A missed scrape must not start the two minutes again.
        expr: |
          lockfilter_stalls_in_progress > 0
          or (
            last_over_time(lockfilter_stalls_in_progress[3m]) > 0
            unless ignoring (class, cause) lockfilter_heartbeat_timestamp_seconds
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Tasks on {{ $labels.instance }} are stuck on {{ $labels.class }}, with the cause {{ $labels.cause }}"
          description: "There, run: sudo lockfilter why"
      - alert: LockfilterIsSilent
        expr: time() - lockfilter_heartbeat_timestamp_seconds > 300
        labels:
          severity: warning
        annotations:
          summary: "lockfilter watch on {{ $labels.instance }} has stopped, or cannot write its metrics"
      - alert: LockfilterCannotSave
        expr: lockfilter_unwritten_incidents > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "lockfilter watch on {{ $labels.instance }} cannot save its incidents"
