# promtool test rules jobtab.test.yml
rule_files: [jobtab.rules.yml]
evaluation_interval: 1m
tests:
  - name: down only once the last instance has been gone five minutes
    interval: 1m
    input_series:
      - series: 'up{job="jobtab", instance="a"}'
        values: 0x30
      - series: 'up{job="jobtab", instance="b"}'
        values: 1x9 0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: JobtabDown, exp_alerts: []}
      - eval_time: 15m
        alertname: JobtabDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No jobtab instance answers, so no job is being watched
              description: Check the process and its log. Events in Kafka wait, and posts are refused.

  - name: the instance that cannot write is named
    interval: 1m
    input_series:
      - series: 'jobtab_ready{job="jobtab", instance="a"}'
        values: 1x10
      - series: 'jobtab_ready{job="jobtab", instance="b"}'
        values: 1 0x9
    alert_rule_test:
      - {eval_time: 5m, alertname: JobtabNotReady, exp_alerts: []}
      - eval_time: 6m
        alertname: JobtabNotReady
        exp_alerts:
          - exp_labels: {job: jobtab, severity: critical, instance: b}
            exp_annotations:
              summary: "jobtab on b cannot write to its ledger"
              description: "/readyz gives the cause, most often a full disk. It resumes by itself."

  - name: lagging after a quarter of an hour behind
    interval: 1m
    input_series:
      - series: 'jobtab_caught_up{job="jobtab", instance="a"}'
        values: 1 0x19 1
      - series: 'jobtab_caught_up{job="jobtab", instance="b"}'
        values: 1 0x19 1
    alert_rule_test:
      - {eval_time: 15m, alertname: JobtabLagging, exp_alerts: []}
      - eval_time: 16m
        alertname: JobtabLagging
        exp_alerts:
          - exp_labels: {job: jobtab, severity: warning}
            exp_annotations:
              summary: jobtab is behind its sources, so costs are old and new alerts are held back
              description: Look at jobtab_kafka_connected and jobtab_kafka_lag_messages, then at the log.
      - {eval_time: 21m, alertname: JobtabLagging, exp_alerts: []}

  - name: refusals alert for a while, and accepted events never
    interval: 1m
    input_series:
      - series: 'jobtab_events_total{job="jobtab", instance="a", source="kafka", outcome="rejected"}'
        values: 0x30
      - series: 'jobtab_events_total{job="jobtab", instance="b", source="kafka", outcome="rejected"}'
        values: 0x4 3x25
      - series: 'jobtab_events_total{job="jobtab", instance="a", source="http", outcome="accepted"}'
        values: 0+100x30
      - series: 'jobtab_events_total{job="jobtab", instance="b", source="http", outcome="accepted"}'
        values: 0+100x30
    alert_rule_test:
      - {eval_time: 4m, alertname: JobtabRefusingEvents, exp_alerts: []}
      - eval_time: 5m
        alertname: JobtabRefusingEvents
        exp_alerts:
          - exp_labels: {job: jobtab, severity: warning, source: kafka}
            exp_annotations:
              summary: "jobtab is refusing events from kafka, so costs may be too low"
              description: "`jobtab rejects` lists each with its cause."
      - {eval_time: 25m, alertname: JobtabRefusingEvents, exp_alerts: []}

  - name: an estimated share over a quarter for an hour
    interval: 1m
    input_series:
      - series: 'jobtab_fleet_cost{job="jobtab", instance="a", window="day"}'
        values: 100x140
      - series: 'jobtab_fleet_cost{job="jobtab", instance="b", window="day"}'
        values: 100x140
      - series: 'jobtab_fleet_estimated_cost{job="jobtab", instance="a", window="day"}'
        values: 20x69 40x70
      - series: 'jobtab_fleet_estimated_cost{job="jobtab", instance="b", window="day"}'
        values: 20x69 40x70
    alert_rule_test:
      - {eval_time: 69m, alertname: JobtabCostEstimated, exp_alerts: []}
      - eval_time: 131m
        alertname: JobtabCostEstimated
        exp_alerts:
          - exp_labels: {job: jobtab, severity: info}
            exp_annotations:
              summary: "40% of the last day's cost rests on estimated prices"
              description: "`jobtab prices` lists the hosts. Give them a rate, an instance type or a price rule."

  - name: only the Alertmanager that fails is named
    interval: 1m
    input_series:
      - series: 'jobtab_alerts_undelivered{job="jobtab", instance="a", alertmanager="http://am1:9093"}'
        values: 0 2x9
      - series: 'jobtab_alerts_undelivered{job="jobtab", instance="b", alertmanager="http://am1:9093"}'
        values: 0 2x9
      - series: 'jobtab_alerts_undelivered{job="jobtab", instance="a", alertmanager="http://am2:9093"}'
        values: 0x10
      - series: 'jobtab_alerts_undelivered{job="jobtab", instance="b", alertmanager="http://am2:9093"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 5m, alertname: JobtabDeliveryFailing, exp_alerts: []}
      - eval_time: 6m
        alertname: JobtabDeliveryFailing
        exp_alerts:
          - exp_labels: {job: jobtab, severity: critical, alertmanager: "http://am1:9093"}
            exp_annotations:
              summary: "jobtab cannot deliver alerts to http://am1:9093"
              description: "Its log gives the cause. `jobtab alerts` shows what is firing meanwhile."

  - name: a gap alerts for an hour, even if it came before the first scrape
    interval: 1m
    input_series:
      - series: 'jobtab_kafka_last_gap_timestamp_seconds{job="jobtab", instance="a"}'
        values: _x5 60x70
      - series: 'jobtab_kafka_last_gap_timestamp_seconds{job="jobtab", instance="b"}'
        values: _x5 60x70
    alert_rule_test:
      - eval_time: 5m
        alertname: JobtabKafkaDataSkipped
        exp_alerts:
          - exp_labels: {job: jobtab, severity: critical}
            exp_annotations:
              summary: Kafka dropped events before jobtab had read them
              description: The log names the partition and the offsets. Import those hours again from their source.
      - {eval_time: 62m, alertname: JobtabKafkaDataSkipped, exp_alerts: []}

  - name: two ledgers in one group
    interval: 1m
    input_series:
      - series: 'jobtab_kafka_other_ledgers{job="jobtab", instance="a"}'
        values: 0 1x9
      - series: 'jobtab_kafka_other_ledgers{job="jobtab", instance="b"}'
        values: 0 1x9
    alert_rule_test:
      - {eval_time: 5m, alertname: JobtabKafkaGroupSplit, exp_alerts: []}
      - eval_time: 6m
        alertname: JobtabKafkaGroupSplit
        exp_alerts:
          - exp_labels: {job: jobtab, severity: critical}
            exp_annotations:
              summary: Instances with different ledgers share one consumer group, so each has only part of the figures
              description: Stop one, give it a group of its own, or let them share a ledger.

  - name: a followed path that cannot be listed
    interval: 1m
    input_series:
      - series: 'jobtab_follow_up{job="jobtab", instance="a", path="s3://logs"}'
        values: 1 0x19
    alert_rule_test:
      - {eval_time: 15m, alertname: JobtabCannotFollow, exp_alerts: []}
      - eval_time: 16m
        alertname: JobtabCannotFollow
        exp_alerts:
          - exp_labels: {job: jobtab, severity: warning, path: "s3://logs"}
            exp_annotations:
              summary: jobtab cannot list or open all of s3://logs, so runs may be missing
              description: Its log gives the cause, most often expired credentials.
