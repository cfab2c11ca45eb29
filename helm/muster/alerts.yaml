# Alert rules for Prometheus. The packages install this file in /usr/share/muster.
groups:
  - name: muster
    rules:
      - alert: MusterAgentNotReady
        expr: muster_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database"
          description: Its clients lose their locks as their sessions run out. `muster status` there gives the reason.

      - alert: MusterAgentDown
        expr: up == 0 and on (job, instance) last_over_time(muster_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: The agent has stopped, is stuck, or cannot be reached.

      - alert: MusterDatabaseFlapping
        expr: increase(muster_database_failures_total[15m]) > 5 and muster_ready == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its database connection"
          description: The agent's log gives the reasons.

      - alert: MusterCommitsSlow
        expr: histogram_quantile(0.9, rate(muster_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}"
          description: Every write and lock in the namespace waits for these. Look at the database's disk and load.

      - alert: MusterWatchLagging
        expr: muster_watch_lag_revisions > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A watch on {{ $labels.instance }} is {{ $value }} revisions behind"
          description: A client is not reading its events, and will be reset when they are pruned.

      - alert: MusterNamespaceNearlyFull
        expr: muster_keys / muster_max_keys > 0.9 or muster_stored_bytes / muster_max_stored_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The namespace of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: At the limit, writes that add to it are refused. Delete keys, or raise --max-keys or --max-bytes.
