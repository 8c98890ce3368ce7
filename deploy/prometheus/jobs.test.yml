# promtool test rules jobs.test.yml
rule_files: [jobs.rules.yml]
evaluation_interval: 1m
tests:
  - name: two instances raise one alert, which outlasts a restart and then resolves
    interval: 1m
    input_series:
      - series: 'jobtab_job_read_ratio_doubled{job="jobtab", instance="a", namespace="ads", job_name="clicks"}'
        values: 0 1 1 stale _ _ 1 0
      - series: 'jobtab_job_read_ratio_doubled{job="jobtab", instance="b", namespace="ads", job_name="clicks"}'
        values: 0 1 1 stale _ _ 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: JobReadRatioDoubled, exp_alerts: []}
      - eval_time: 4m
        alertname: JobReadRatioDoubled
        exp_alerts:
          - exp_labels: {namespace: ads, job_name: clicks, severity: warning}
            exp_annotations:
              summary: "ads/clicks reads much more for the same result"
              description: "`jobtab alerts` names the two runs, and `jobtab compare` the cause."
      - {eval_time: 7m, alertname: JobReadRatioDoubled, exp_alerts: []}

  - name: stages and cost have alerts of their own
    interval: 1m
    input_series:
      - series: 'jobtab_job_stage_read_ratio_doubled{job="jobtab", instance="a", namespace="ads", job_name="clicks"}'
        values: 1 0
      - series: 'jobtab_job_stage_read_ratio_doubled{job="jobtab", instance="b", namespace="ads", job_name="clicks"}'
        values: 1 0
      - series: 'jobtab_job_cost_doubled{job="jobtab", instance="a", namespace="ads", job_name="clicks"}'
        values: 0 1
      - series: 'jobtab_job_cost_doubled{job="jobtab", instance="b", namespace="ads", job_name="clicks"}'
        values: 0 1
    alert_rule_test:
      - eval_time: 0m
        alertname: StageReadRatioDoubled
        exp_alerts:
          - exp_labels: {namespace: ads, job_name: clicks, severity: warning}
            exp_annotations:
              summary: "A stage of ads/clicks reads much more for the same result"
              description: "`jobtab alerts` names the stage and the two runs, and `jobtab compare` the cause."
      - {eval_time: 0m, alertname: JobCostDoubled, exp_alerts: []}
      - {eval_time: 1m, alertname: StageReadRatioDoubled, exp_alerts: []}
      - eval_time: 1m
        alertname: JobCostDoubled
        exp_alerts:
          - exp_labels: {namespace: ads, job_name: clicks, severity: warning}
            exp_annotations:
              summary: "ads/clicks costs much more per run than a week ago"
              description: "`jobtab alerts` names the two runs, and `jobtab compare` the cause."

  - name: cost counts once however many instances export it
    interval: 1m
    input_series:
      - series: 'jobtab_job_cost{job="jobtab", instance="a", namespace="ads", job_name="clicks", window="day"}'
        values: "12"
      - series: 'jobtab_job_cost{job="jobtab", instance="b", namespace="ads", job_name="clicks", window="day"}'
        values: "12"
      - series: 'jobtab_namespace_cost{job="jobtab", instance="a", namespace="ads", window="day"}'
        values: "9"
      - series: 'jobtab_namespace_cost{job="jobtab", instance="b", namespace="ads", window="day"}'
        values: "9"
    promql_expr_test:
      - {expr: "sum(job_name:jobtab_job_cost:max)", eval_time: 0m, exp_samples: [{labels: "{}", value: 12}]}
      - {expr: "sum(namespace:jobtab_namespace_cost:max)", eval_time: 0m, exp_samples: [{labels: "{}", value: 9}]}
