global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # One job for each --name, holding all its processes: the rules and Grafana group by job.
  - job_name: stream-perc
    static_configs:
      - targets: ["stream-perc:9464"]
