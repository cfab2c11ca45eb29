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

      - alert: MusterMemoryNearlyFull
        expr: muster_memory_used_bytes / (muster_memory_capacity_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The namespace of {{ $labels.instance }} fills {{ $value | humanizePercentage }} of the memory that it may"
          description: At the limit, writes that add to it are refused. Delete keys, or give more memory to the agent with the lowest muster_memory_limit_bytes.

      - alert: MusterAgentNearMemoryLimit
        expr: muster_memory_resident_bytes / muster_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory"
          description: The kernel kills it at its limit. Give it more memory.

      - alert: MusterLogNearlyFull
        expr: muster_log_bytes / muster_max_log_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.instance }} takes {{ $value | humanizePercentage }} of the space that it may"
          description: History is pruned early, and then writes that add data are slowed or refused. Write less, end any long transaction in the database, or raise --max-log-bytes.

      - alert: MusterConnectingOften
        expr: increase(muster_database_connections_total[10m]) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} connected to the database {{ $value | humanize }} times in ten minutes"
          description: A healthy agent keeps one connection. The agent's log gives the reasons.

      # At this rate Muster alone uses PostgreSQL's default autovacuum_freeze_max_age, 200 million, in about a day.
      - alert: MusterTransactionRateHigh
        expr: sum by (job) (rate(muster_database_write_transactions_total[10m])) > 2000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The agents of {{ $labels.job }} begin {{ $value | humanize }} write transactions a second"
          description: On PostgreSQL these use transaction ids, and bring forward the vacuum that freezes every table of the server. Look for a client that writes in a loop.

      - alert: MusterLocksPaused
        expr: muster_grants_resume_in_seconds > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} grants no lock for another {{ $value | humanizeDuration }}"
          description: The database failed over, and may have lost grants. The pause lasts until the leases of their holders have run out.

      # The rest are about the namespace, of which every agent reports the same.
      - alert: MusterLockStuck
        expr: max by (job) (muster_lock_longest_wait_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.job }} has waited {{ $value | humanizeDuration }} for a lock"
          description: "`muster top` shows the lock and its holder, and `muster evict --lock` takes it away."

      - alert: MusterAgentSilent
        expr: max by (job) (muster_silent_agents) > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the agents of {{ $labels.job }} have stopped sending heartbeats"
          description: Their clients lose their keys and locks as their sessions run out. `muster agents` names the hosts.

      - alert: MusterSessionsExpired
        expr: max by (job) (increase(muster_sessions_ended_total{cause="expired"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sessions of {{ $labels.job }} have expired"
          description: A client or its host froze, died or was cut off. `muster history` and `muster history --locks` show what it lost.

      - alert: MusterSessionsEvicted
        expr: max by (job) (increase(muster_sessions_ended_total{cause="evicted"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Sessions of {{ $labels.job }} were evicted"
          description: "`muster history` and `muster history --locks` show by whom."
