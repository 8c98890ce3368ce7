apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "jobtab.metadata" (list . "daemon") | nindent 2 }}
data:
  {{- merge (dict "jobtab.toml" .Values.config) .Values.files | toYaml | nindent 2 }}
