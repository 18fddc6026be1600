groups:
  - name: stream-perc-alerts
    rules:
      - alert: StreamPercDown
        expr: |
          max by (job) (up) and on (job) max_over_time(stream_perc_alive[1d])
            unless on (job)
          (stream_perc_role{role="active"} == 1 and on (job, instance) stream_perc_ready == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No process of {{ $labels.job }} is active and ready.
          runbook: docs/runbook.md#streampercdown

      - alert: StreamPercStalled
        expr: |
          sum by (job, instance) (stream_perc_consumer_lag) > 0
            and on (job, instance) increase(stream_perc_commits_total[2m]) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Records are waiting for {{ $labels.job }}, and it commits nothing.
          runbook: docs/runbook.md#streampercstalled

      # A backlog that is shrinking, as at a first start, needs no action.
      - alert: StreamPercLagging
        expr: |
          job:stream_perc_consumer_lag:sum > 1000
            and job:stream_perc_consumer_lag:sum > 60 * job:stream_perc_events:rate5m
            and deriv(job:stream_perc_consumer_lag:sum[10m]) >= 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is over a minute behind and is not catching up."
          runbook: docs/runbook.md#streamperclagging

      - alert: StreamPercStandbyBehind
        expr: max by (job, instance) (stream_perc_standby_lag_seconds) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A standby of {{ $labels.job }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/runbook.md#streampercstandbybehind

      - alert: StreamPercRejecting
        expr: job:stream_perc_rejected:ratio_rate5m > 0.01 < 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} rejects {{ $value | humanizePercentage }} of its records."
          runbook: docs/runbook.md#streampercrejecting

      - alert: StreamPercRejectingEverything
        expr: job:stream_perc_rejected:ratio_rate5m == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} rejects every record."
          runbook: docs/runbook.md#streampercrejectingeverything

      - alert: StreamPercNoLabels
        expr: |
          sum by (job) (increase(stream_perc_events_total[30m])) > 0
            and sum by (job) (increase(stream_perc_labelled_total[30m])) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} gets events but no labels, so it learns nothing."
          runbook: docs/runbook.md#streampercnolabels

      - alert: StreamPercLabelsDropped
        expr: sum by (job) (increase(stream_perc_join_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} drops events that are still waiting for their labels."
          runbook: docs/runbook.md#streamperclabelsdropped

      # A steady stream is called drifting in under 2% of windows, so one scrape of it means little.
      - alert: StreamPercDrifting
        expr: max by (job) (avg_over_time(stream_perc_verdict{verdict="drifting"}[10m])) > 0.1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The error of {{ $labels.job }} has risen significantly.
          runbook: docs/runbook.md#streampercdrifting

      # The matched copy is behind by a tenth, and by more than chance: three standard deviations of a count.
      - alert: StreamPercLosingToBaseline
        expr: |
          job_baseline:stream_perc_baseline_twin_mistakes:increase30m
            > 1.1 * job_baseline:stream_perc_baseline_mistakes:increase30m
              + 3 * sqrt(job_baseline:stream_perc_baseline_mistakes:increase30m + 1)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.baseline }} makes fewer mistakes than {{ $labels.job }}."
          runbook: docs/runbook.md#streamperclosingtobaseline

      # A ratio of exactly 1 is allowed, and is computed to a relative 1e-9.
      - alert: StreamPercExpectedBoundPassed
        expr: count by (job) (stream_perc_expected_bound_ratio > 1 + 1e-9 or stream_perc_belief_refuted == 1)
        labels: {severity: warning}
        annotations:
          summary: The margin hypothesis of {{ $labels.job }} is refuted.
          runbook: docs/runbook.md#streampercexpectedboundpassed

      # A recovery comes before a new process's first scrape, so there may be no rise to see.
      - alert: StreamPercInexactRecovery
        expr: |
          count by (job) (
            increase(stream_perc_inexact_recoveries_total[1h]) > 0
              or (stream_perc_inexact_recoveries_total > 0 and time() - process_start_time_seconds < 3600)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} restored a model that may differ from the one it lost."
          runbook: docs/runbook.md#streampercinexactrecovery
