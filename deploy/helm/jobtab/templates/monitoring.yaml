{{- $daemon := list . "daemon" }}
{{- $labels := include "jobtab.labels" $daemon | fromYaml }}
{{- if and .Values.daemon.enabled .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "jobtab.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  {{- /* Its value is `jobtab`, the job that the rules expect, whatever the release is called. */}}
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "jobtab.selector" $daemon | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- /* Without it, each job's `namespace` would become the one that jobtab runs in. */}}
      honorLabels: true
      authorization:
        credentials: { name: {{ include "jobtab.tokenSecret" . | quote }}, key: read }
{{- end }}
{{- if and .Values.daemon.enabled .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "jobtab.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- range compact (list "jobtab.rules.yml" (ternary "jobs.rules.yml" "" .Values.prometheusRule.jobAlerts)) }}
    {{- (include "jobtab.linkedFile" (list $ .) | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "jobtab.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge dict .Values.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  jobtab.json: {{ include "jobtab.linkedFile" (list . "dashboard.json") | quote }}
{{- end }}
