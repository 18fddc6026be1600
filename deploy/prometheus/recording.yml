# One process of a group exports the model's metrics, and each its own lag, so a sum counts everything once.
groups:
  - name: stream-perc-recording
    rules:
      - record: job:stream_perc_events:rate5m
        expr: sum by (job) (rate(stream_perc_events_total[5m]))
      - record: job:stream_perc_labelled:rate5m
        expr: sum by (job) (rate(stream_perc_labelled_total[5m]))
      - record: job:stream_perc_scored:rate5m
        expr: job:stream_perc_labelled:rate5m - sum by (job) (rate(stream_perc_unscored_total[5m]))
      - record: job:stream_perc_rejected:rate5m
        expr: sum by (job) (rate(stream_perc_rejected_total[5m]))
      - record: job:stream_perc_rejected:ratio_rate5m
        expr: |
          job:stream_perc_rejected:rate5m
            / (job:stream_perc_rejected:rate5m + job:stream_perc_events:rate5m > 0)
      - record: job:stream_perc_error:ratio_rate5m
        expr: |
          sum by (job) (rate(stream_perc_served_mistakes_total[5m]))
            / (job:stream_perc_scored:rate5m > 0)
      - record: job_baseline:stream_perc_baseline_mistakes:increase30m
        expr: sum by (job, baseline) (increase(stream_perc_baseline_mistakes_total[30m]))
      - record: job_baseline:stream_perc_baseline_twin_mistakes:increase30m
        expr: sum by (job, baseline) (increase(stream_perc_baseline_twin_mistakes_total[30m]))
      # While a partition moves, two processes may report it.
      - record: job:stream_perc_consumer_lag:sum
        expr: sum by (job) (max by (job, partition) (stream_perc_consumer_lag))
