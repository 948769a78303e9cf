# Prometheus alert rules. They expect a scrape job named "yourturn". docs/monitoring.md says more.
groups:
  - name: yourturn
    rules:
      - alert: YourturnDown
        expr: up{job="yourturn"} == 0 or absent(up{job="yourturn"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape yourturn. Check that `yourturn serve` runs.

      - alert: YourturnNoBackend
        expr: yourturn_line_waiting > 0 and yourturn_line_backends == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests wait for a model that no backend serves. See `yourturn status`.

      - alert: YourturnBackendDown
        expr: sum without (state) (yourturn_backend_state{state=~"down|stalled"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A backend is down or stalled. `yourturn status` gives the cause.

      - alert: YourturnLongWaits
        expr: histogram_quantile(0.95, rate(yourturn_wait_seconds_bucket{tier!="batch"}[5m])) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of a tier's requests wait more than 30 s. Add a replica, or see `yourturn doctor`.

      - alert: YourturnTurningAway
        expr: sum without (reason) (rate(yourturn_refusals_total{reason=~"line_full|shed|storage_full"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work is refused because the line or the disk is full. Add capacity, or raise the limits.

      - alert: YourturnMissingDeadlines
        expr: |
          sum without (tier) (rate(yourturn_deadlines_missed_total[5m]))
            / sum without (state) (rate(yourturn_tickets_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of requests cannot start in time. Add a replica, or reserve capacity for their tier.

      - alert: YourturnEngineFailing
        expr: increase(yourturn_engine_failures_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: A managed engine keeps failing. `yourturn status` names the job whose log says why.

      - alert: YourturnGpuUnhealthy
        expr: yourturn_gpus{state="unhealthy"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A GPU has a fault and gets no new job. See `yourturn status`.

      - alert: YourturnIdleGpusWhileJobsWait
        expr: yourturn_gpus_idle > 0 and ignoring (state) yourturn_jobs{state="waiting"} > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait while allocated GPUs show no activity. `yourturn doctor` names their holders.

      - alert: YourturnPreemptingOften
        expr: increase(yourturn_preemptions_total[1h]) > 20
        labels: {severity: info}
        annotations:
          summary: Jobs were preempted over 20 times in an hour. Raise jobs.min_run, or an engine's idle_after.

      - alert: YourturnForecastsOff
        expr: |
          sum without (outcome) (increase(yourturn_forecasts_total{outcome="missed"}[1h]))
            / (sum without (outcome) (increase(yourturn_forecasts_total[1h])) > 100) > 0.3
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Over 30% of waits are longer than callers were told. Look for traffic that bypasses yourturn.

      - alert: YourturnLogLinesDropped
        expr: increase(yourturn_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Log lines are being lost. Check whatever reads the server's standard error.
