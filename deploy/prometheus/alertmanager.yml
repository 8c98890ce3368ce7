# Sends each job's alerts to its department, and all others to whoever runs jobtab.
# `department` is the key in jobtab's [departments]. As it is, this file notifies nobody: fill in
# the receivers.
route:
  receiver: platform
  group_by: [alertname, namespace, job_name]
  routes:
    - matchers: ['alertname =~ "Jobtab.*"']
      receiver: platform
      repeat_interval: 4h
    - matchers: ['department = "growth"']
      receiver: growth
    - matchers: ['department = "science"']
      receiver: science
  # A step keeps firing until a good run or for a week, which is no news every few hours.
  repeat_interval: 24h

receivers:
  - name: platform
    #webhook_configs:
    #  - url: https://oncall.example.org/alertmanager
  - name: growth
    #slack_configs:
    #  - api_url_file: /run/secrets/slack-webhook
    #    channel: "#growth-data"
    #    send_resolved: true
    #    title: "{{ (index .Alerts 0).Annotations.summary }}"
    #    title_link: "{{ (index .Alerts 0).GeneratorURL }}"
    #    text: "{{ (index .Alerts 0).Annotations.description }}"
  - name: science
    #email_configs:
    #  - to: science-data@example.org
    #    from: alertmanager@example.org
    #    smarthost: smtp.example.org:587
