# Prometheus for jobtab. The Compose file runs it as it is; elsewhere, copy the parts you lack.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

scrape_configs:
  # The rules expect this name.
  - job_name: jobtab
    # `namespace` is the job's. A target label of that name must not replace it.
    honor_labels: true
    authorization:
      credentials_file: /run/secrets/jobtab-read-token
    static_configs:
      # Every instance, not a load balancer before them.
      - targets: ["jobtab:9877"]

rule_files:
  - jobtab.rules.yml
  # Only if jobtab runs without --alertmanager: each would page.
  #- jobs.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
  # For jobs.rules.yml, a copy of [departments]. The alerts that jobtab sends have the label already.
  alert_relabel_configs:
    - { source_labels: [namespace], regex: ads|search, target_label: department, replacement: growth }
    - { source_labels: [namespace], regex: genomics, target_label: department, replacement: science }
