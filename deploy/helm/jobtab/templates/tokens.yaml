{{- if and .Values.daemon.enabled (not .Values.tokens.existingSecret) }}
{{- $name := include "jobtab.tokenSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "jobtab.labels" (list . "daemon") | nindent 4 }}
data:
  {{- range list "ingest" "read" "admin" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
