# Alerts about jobtab itself. They expect a scrape job named jobtab; docs/alerts.md says what to do.
#
# Instances that share a ledger export the same gauges, so those are taken by max, never summed.
groups:
  - name: jobtab-health
    rules:
      - alert: JobtabDown
        expr: absent(up{job="jobtab"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No jobtab instance answers, so no job is being watched
          description: Check the process and its log. Events in Kafka wait, and posts are refused.

      - alert: JobtabNotReady
        expr: jobtab_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "jobtab on {{ $labels.instance }} cannot write to its ledger"
          description: "/readyz gives the cause, most often a full disk. It resumes by itself."

      - alert: JobtabLagging
        expr: max by (job) (jobtab_caught_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: jobtab is behind its sources, so costs are old and new alerts are held back
          description: Look at jobtab_kafka_connected and jobtab_kafka_lag_messages, then at the log.

      - alert: JobtabRefusingEvents
        expr: sum by (job, source) (increase(jobtab_events_total{outcome="rejected"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "jobtab is refusing events from {{ $labels.source }}, so costs may be too low"
          description: "`jobtab rejects` lists each with its cause."

      - alert: JobtabCostEstimated
        expr: >
          max by (job) (jobtab_fleet_estimated_cost{window="day"})
          / max by (job) (jobtab_fleet_cost{window="day"}) > 0.25
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last day's cost rests on estimated prices"
          description: "`jobtab prices` lists the hosts. Give them a rate, an instance type or a price rule."

      - alert: JobtabDeliveryFailing
        expr: max by (job, alertmanager) (jobtab_alerts_undelivered) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "jobtab cannot deliver alerts to {{ $labels.alertmanager }}"
          description: "Its log gives the cause. `jobtab alerts` shows what is firing meanwhile."

      - alert: JobtabKafkaDataSkipped
        expr: time() - max by (job) (jobtab_kafka_last_gap_timestamp_seconds) < 3600
        labels:
          severity: critical
        annotations:
          summary: Kafka dropped events before jobtab had read them
          description: The log names the partition and the offsets. Import those hours again from their source.

      - alert: JobtabKafkaGroupSplit
        expr: max by (job) (jobtab_kafka_other_ledgers) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Instances with different ledgers share one consumer group, so each has only part of the figures
          description: Stop one, give it a group of its own, or let them share a ledger.

      - alert: JobtabCannotFollow
        expr: max by (job, path) (jobtab_follow_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "jobtab cannot list or open all of {{ $labels.path }}, so runs may be missing"
          description: Its log gives the cause, most often expired credentials.
