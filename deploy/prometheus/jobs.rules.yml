# The alerts about jobs, for teams that want every alert to come from Prometheus.
# Load this file or run jobtab with --alertmanager, not both: each would page.
#
# Instances that share a ledger export the same gauges, so every rule takes their max.
# last_over_time carries a firing alert over a restart of jobtab.
groups:
  - name: jobtab-jobs
    rules:
      - alert: JobReadRatioDoubled
        expr: max by (namespace, job_name) (last_over_time(jobtab_job_read_ratio_doubled[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job_name }} reads much more for the same result"
          description: "`jobtab alerts` names the two runs, and `jobtab compare` the cause."

      - alert: StageReadRatioDoubled
        expr: max by (namespace, job_name) (last_over_time(jobtab_job_stage_read_ratio_doubled[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "A stage of {{ $labels.namespace }}/{{ $labels.job_name }} reads much more for the same result"
          description: "`jobtab alerts` names the stage and the two runs, and `jobtab compare` the cause."

      - alert: JobCostDoubled
        expr: max by (namespace, job_name) (last_over_time(jobtab_job_cost_doubled[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.job_name }} costs much more per run than a week ago"
          description: "`jobtab alerts` names the two runs, and `jobtab compare` the cause."

      # Sum these, not the raw gauges, which would count once per instance.
      - record: job_name:jobtab_job_cost:max
        expr: max by (namespace, job_name, window) (jobtab_job_cost)

      - record: namespace:jobtab_namespace_cost:max
        expr: max by (namespace, window) (jobtab_namespace_cost)
