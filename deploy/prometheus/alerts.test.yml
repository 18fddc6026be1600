# promtool test rules deploy/prometheus/alerts.test.yml
# In each test, job "bad" must fire and job "good", its nearest harmless neighbour, must not.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: a standby alone, or a member that is gone, against an active member beside a dead one
    interval: 1m
    input_series:
      - {series: 'up{job="bad",instance="a"}', values: 1+0x20}
      - {series: 'stream_perc_alive{job="bad",instance="a"}', values: 1+0x20}
      - {series: 'stream_perc_ready{job="bad",instance="a"}', values: 1+0x20}
      - {series: 'stream_perc_role{job="bad",instance="a",role="active"}', values: 0+0x20}
      - {series: 'up{job="gone",instance="a"}', values: 1 1 0+0x18}
      - {series: 'stream_perc_alive{job="gone",instance="a"}', values: 1 1 stale}
      - {series: 'up{job="good",instance="a"}', values: 1+0x20}
      - {series: 'up{job="good",instance="b"}', values: 0+0x20}
      - {series: 'stream_perc_alive{job="good",instance="a"}', values: 1+0x20}
      - {series: 'stream_perc_ready{job="good",instance="a"}', values: 1+0x20}
      - {series: 'stream_perc_role{job="good",instance="a",role="active"}', values: 1+0x20}
      - {series: 'up{job="another-program",instance="a"}', values: 0+0x20}
    alert_rule_test:
      - {alertname: StreamPercDown, eval_time: 2m}
      - alertname: StreamPercDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations: {summary: No process of bad is active and ready., runbook: "docs/runbook.md#streampercdown"}
          - exp_labels: {job: gone, severity: critical}
            exp_annotations: {summary: No process of gone is active and ready., runbook: "docs/runbook.md#streampercdown"}

  - name: no commits with records waiting, against no commits on an idle topic
    interval: 1m
    input_series:
      - {series: 'stream_perc_consumer_lag{job="bad",instance="a",partition="0"}', values: 5+0x20}
      - {series: 'stream_perc_commits_total{job="bad",instance="a"}', values: 0+10x5 50+0x15}
      - {series: 'stream_perc_consumer_lag{job="good",instance="a",partition="0"}', values: 0+0x20}
      - {series: 'stream_perc_commits_total{job="good",instance="a"}', values: 50+0x20}
    alert_rule_test:
      - {alertname: StreamPercStalled, eval_time: 6m}
      - alertname: StreamPercStalled
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, instance: a, severity: critical}
            exp_annotations:
              summary: Records are waiting for bad, and it commits nothing.
              runbook: docs/runbook.md#streampercstalled

  - name: a backlog that grows, against one that shrinks
    interval: 1m
    input_series:
      - {series: 'stream_perc_consumer_lag{job="bad",partition="0"}', values: 10000+1000x30}
      - {series: 'stream_perc_events_total{job="bad"}', values: 0+6000x30}
      - {series: 'stream_perc_consumer_lag{job="good",partition="0"}', values: 900000-1000x30}
      - {series: 'stream_perc_events_total{job="good"}', values: 0+6000x30}
    alert_rule_test:
      - alertname: StreamPercLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: bad is over a minute behind and is not catching up.
              runbook: docs/runbook.md#streamperclagging

  - name: a standby that stays behind, against one that catches up
    interval: 1m
    input_series:
      - {series: 'stream_perc_standby_lag_seconds{job="bad",instance="b"}', values: 0+60x10}
      - {series: 'stream_perc_standby_lag_seconds{job="good",instance="b"}', values: 0 60 120 60 1+0x6}
    alert_rule_test:
      - {alertname: StreamPercStandbyBehind, eval_time: 4m}
      - alertname: StreamPercStandbyBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: bad, instance: b, severity: warning}
            exp_annotations:
              summary: A standby of bad is 8m 0s behind.
              runbook: docs/runbook.md#streampercstandbybehind

  - name: a tenth rejected and all rejected, against one in a thousand and an idle topic
    interval: 1m
    input_series:
      - {series: 'stream_perc_events_total{job="bad"}', values: 0+900x20}
      - {series: 'stream_perc_rejected_total{job="bad",reason="json"}', values: 0+100x20}
      - {series: 'stream_perc_events_total{job="worse"}', values: 0+0x20}
      - {series: 'stream_perc_rejected_total{job="worse",reason="json"}', values: 0+100x20}
      - {series: 'stream_perc_events_total{job="good"}', values: 0+999x20}
      - {series: 'stream_perc_rejected_total{job="good",reason="json"}', values: 0+1x20}
      - {series: 'stream_perc_events_total{job="idle"}', values: 7+0x20}
      - {series: 'stream_perc_rejected_total{job="idle",reason="json"}', values: 7+0x20}
    alert_rule_test:
      - alertname: StreamPercRejecting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: bad rejects 10% of its records., runbook: "docs/runbook.md#streampercrejecting"}
      - alertname: StreamPercRejectingEverything
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: worse, severity: critical}
            exp_annotations: {summary: worse rejects every record., runbook: "docs/runbook.md#streampercrejectingeverything"}

  - name: no labels, against a label a minute
    interval: 1m
    input_series:
      - {series: 'stream_perc_events_total{job="bad"}', values: 0+100x40}
      - {series: 'stream_perc_labelled_total{job="bad"}', values: 9+0x40}
      - {series: 'stream_perc_events_total{job="good"}', values: 0+100x40}
      - {series: 'stream_perc_labelled_total{job="good"}', values: 0+1x40}
    alert_rule_test:
      - alertname: StreamPercNoLabels
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: bad gets events but no labels, so it learns nothing.
              runbook: docs/runbook.md#streampercnolabels

  - name: events dropped now, against long ago
    interval: 1m
    input_series:
      - {series: 'stream_perc_join_dropped_total{job="bad"}', values: 0+0x5 3+0x30}
      - {series: 'stream_perc_join_dropped_total{job="good"}', values: 3+0x35}
    alert_rule_test:
      - alertname: StreamPercLabelsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: bad drops events that are still waiting for their labels.
              runbook: docs/runbook.md#streamperclabelsdropped
      - {alertname: StreamPercLabelsDropped, eval_time: 30m}

  - name: two minutes of drift, against one scrape of it
    interval: 15s
    input_series:
      - {series: 'stream_perc_verdict{job="bad",verdict="drifting"}', values: 0+0x40 1+0x7 0+0x80}
      - {series: 'stream_perc_verdict{job="good",verdict="drifting"}', values: 0+0x40 1 0+0x87}
      - {series: 'stream_perc_verdict{job="good",verdict="noisy"}', values: 1+0x128}
    alert_rule_test:
      - alertname: StreamPercDrifting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations: {summary: The error of bad has risen significantly., runbook: "docs/runbook.md#streampercdrifting"}
      - {alertname: StreamPercDrifting, eval_time: 30m}

  - name: half as many mistakes again, against a few more
    interval: 1m
    input_series:
      - {series: 'stream_perc_baseline_mistakes_total{job="bad",baseline="majority"}', values: 0+100x40}
      - {series: 'stream_perc_baseline_twin_mistakes_total{job="bad",baseline="majority"}', values: 0+150x40}
      - {series: 'stream_perc_baseline_mistakes_total{job="good",baseline="majority"}', values: 0+100x40}
      - {series: 'stream_perc_baseline_twin_mistakes_total{job="good",baseline="majority"}', values: 0+105x40}
    alert_rule_test:
      - alertname: StreamPercLosingToBaseline
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: bad, baseline: majority, severity: warning}
            exp_annotations:
              summary: majority makes fewer mistakes than bad.
              runbook: docs/runbook.md#streamperclosingtobaseline

  - name: past the expected bound, or a reference that erred, against exactly on it
    interval: 1m
    input_series:
      - {series: 'stream_perc_expected_bound_ratio{job="bad"}', values: 0.5 0.9 1.01}
      - {series: 'stream_perc_expected_bound_ratio{job="good"}', values: 0.5 1 1.0000000000000002}
      - {series: 'stream_perc_belief_refuted{job="good"}', values: 0 0 0}
      - {series: 'stream_perc_expected_bound_ratio{job="reference"}', values: 0.1 0.1 0.1}
      - {series: 'stream_perc_belief_refuted{job="reference"}', values: 0 0 1}
    alert_rule_test:
      - alertname: StreamPercExpectedBoundPassed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The margin hypothesis of bad is refuted.
              runbook: docs/runbook.md#streampercexpectedboundpassed
          - exp_labels: {job: reference, severity: warning}
            exp_annotations:
              summary: The margin hypothesis of reference is refuted.
              runbook: docs/runbook.md#streampercexpectedboundpassed

  - name: an inexact recovery before the first scrape, or at a takeover, against none
    interval: 1m
    input_series:
      - {series: 'stream_perc_inexact_recoveries_total{job="bad"}', values: 1+0x150}
      - {series: 'process_start_time_seconds{job="bad"}', values: 0+0x150}
      - {series: 'stream_perc_inexact_recoveries_total{job="later"}', values: 0+0x70 1+0x79}
      - {series: 'process_start_time_seconds{job="later"}', values: 0+0x150}
      - {series: 'stream_perc_inexact_recoveries_total{job="good"}', values: 0+0x150}
      - {series: 'process_start_time_seconds{job="good"}', values: 0+0x150}
    alert_rule_test:
      - alertname: StreamPercInexactRecovery
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: bad restored a model that may differ from the one it lost.
              runbook: docs/runbook.md#streampercinexactrecovery
      - alertname: StreamPercInexactRecovery
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: later, severity: warning}
            exp_annotations:
              summary: later restored a model that may differ from the one it lost.
              runbook: docs/runbook.md#streampercinexactrecovery
      - {alertname: StreamPercInexactRecovery, eval_time: 140m}

  - name: a takeover counts each event and each partition's lag once
    interval: 1m
    input_series:
      - {series: 'stream_perc_events_total{job="good",instance="a"}', values: 0+60x10 stale}
      - {series: 'stream_perc_events_total{job="good",instance="b"}', values: _x11 660+60x10}
      - {series: 'stream_perc_consumer_lag{job="good",instance="a",partition="0"}', values: 7+0x20}
      - {series: 'stream_perc_consumer_lag{job="good",instance="b",partition="0"}', values: 7+0x20}
      - {series: 'stream_perc_consumer_lag{job="good",instance="b",partition="1"}', values: 2+0x20}
    promql_expr_test:
      - expr: max_over_time(job:stream_perc_events:rate5m[20m]) < bool 1.1
        eval_time: 20m
        exp_samples: [{labels: '{job="good"}', value: 1}]
      - expr: job:stream_perc_consumer_lag:sum
        eval_time: 20m
        exp_samples: [{labels: 'job:stream_perc_consumer_lag:sum{job="good"}', value: 9}]
