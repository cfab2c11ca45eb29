# For `promtool test rules`. Agents `well` and `joining` are healthy, and each of the others has the faults that it is named for.
rule_files: [../../../helm/muster/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="well"}', values: 1x40}
      - {series: 'muster_info{instance="well"}', values: 1x40}
      - {series: 'muster_ready{instance="well"}', values: 1x40}
      - {series: 'muster_database_failures_total{instance="well"}', values: 0x14 60x25}
      - {series: 'muster_watch_lag_revisions{instance="well"}', values: 3x40}
      - {series: 'muster_keys{instance="well"}', values: 5x40}
      - {series: 'muster_max_keys{instance="well"}', values: 100x40}
      - {series: 'muster_commit_duration_seconds_bucket{instance="well", le="0.25"}', values: 0+10x40}
      - {series: 'muster_commit_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+10x40}
      - {series: 'muster_memory_used_bytes{instance="well"}', values: 5x40}
      - {series: 'muster_memory_capacity_bytes{instance="well"}', values: 100x40}
      - {series: 'muster_memory_resident_bytes{instance="well"}', values: 80x40}
      - {series: 'muster_memory_limit_bytes{instance="well"}', values: 100x40}
      - {series: 'muster_log_bytes{instance="well"}', values: 80x40}
      - {series: 'muster_max_log_bytes{instance="well"}', values: 100x40}
      - {series: 'muster_database_connections_total{instance="well"}', values: 1x14 200x25}
      - {series: 'muster_database_write_transactions_total{instance="well", job="well"}', values: 0+90000x40}
      - {series: 'muster_grants_resume_in_seconds{instance="well"}', values: 0x10 30 0x29}
      - {series: 'muster_memory_used_bytes{instance="joining"}', values: 5x40}
      - {series: 'muster_memory_capacity_bytes{instance="joining"}', values: 0x40}
      - {series: 'up{instance="not-muster"}', values: 0x40}
      - {series: 'up{instance="down"}', values: 1x5 0x35}
      - {series: 'muster_info{instance="down"}', values: 1x5 stale}
      - {series: 'muster_ready{instance="cut-off"}', values: 1x5 0x35}
      - {series: 'muster_ready{instance="flapping"}', values: 1x40}
      - {series: 'muster_database_failures_total{instance="flapping"}', values: 0+1x40}
      - {series: 'muster_watch_lag_revisions{instance="lagging"}', values: 50000x40}
      - {series: 'muster_keys{instance="full"}', values: 95x40}
      - {series: 'muster_max_keys{instance="full"}', values: 100x40}
      - {series: 'muster_commit_duration_seconds_bucket{instance="slow", le="0.25"}', values: 0x40}
      - {series: 'muster_commit_duration_seconds_bucket{instance="slow", le="1"}', values: 0+10x40}
      - {series: 'muster_commit_duration_seconds_bucket{instance="slow", le="+Inf"}', values: 0+10x40}
      - {series: 'muster_memory_used_bytes{instance="no-capacity"}', values: 95x40}
      - {series: 'muster_memory_capacity_bytes{instance="no-capacity"}', values: 100x40}
      - {series: 'muster_memory_resident_bytes{instance="swollen"}', values: 95x40}
      - {series: 'muster_memory_limit_bytes{instance="swollen"}', values: 100x40}
      - {series: 'muster_log_bytes{instance="long-log"}', values: 95x40}
      - {series: 'muster_max_log_bytes{instance="long-log"}', values: 100x40}
      - {series: 'muster_database_connections_total{instance="reconnecting"}', values: 0+10x40}
      - {series: 'muster_database_write_transactions_total{instance="busy-1", job="busy"}', values: 0+90000x40}
      - {series: 'muster_database_write_transactions_total{instance="busy-2", job="busy"}', values: 0+90000x40}
      - {series: 'muster_grants_resume_in_seconds{instance="failed-over"}', values: 0x38 30 0}
    promql_expr_test:
      - expr: count by (alertname, instance, job) (ALERTS{alertstate="firing"})
        eval_time: 39m
        exp_samples:
          - {labels: '{alertname="MusterAgentDown", instance="down"}', value: 1}
          - {labels: '{alertname="MusterAgentNotReady", instance="cut-off"}', value: 1}
          - {labels: '{alertname="MusterDatabaseFlapping", instance="flapping"}', value: 1}
          - {labels: '{alertname="MusterWatchLagging", instance="lagging"}', value: 1}
          - {labels: '{alertname="MusterNamespaceNearlyFull", instance="full"}', value: 1}
          - {labels: '{alertname="MusterCommitsSlow", instance="slow"}', value: 1}
          - {labels: '{alertname="MusterMemoryNearlyFull", instance="no-capacity"}', value: 1}
          - {labels: '{alertname="MusterAgentNearMemoryLimit", instance="swollen"}', value: 1}
          - {labels: '{alertname="MusterLogNearlyFull", instance="long-log"}', value: 1}
          - {labels: '{alertname="MusterConnectingOften", instance="reconnecting"}', value: 1}
          - {labels: '{alertname="MusterTransactionRateHigh", job="busy"}', value: 1}
          - {labels: '{alertname="MusterLocksHeldBack", instance="failed-over"}', value: 1}
