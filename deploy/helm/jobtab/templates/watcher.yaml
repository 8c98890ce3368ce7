{{- if .Values.watcher.enabled }}
{{- $watcher := list . "watcher" }}
{{- $name := include "jobtab.objectName" $watcher }}
{{- /* A cluster role has no namespace to tell two releases apart. */}}
{{- $role := printf "%s:%s" .Release.Namespace $name }}
{{- $overHttp := or .Values.watcher.url (not .Values.kafka.brokers) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobtab.metadata" $watcher | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "jobtab.labels" $watcher | nindent 4 }}
rules:
  {{- range include "jobtab.linkedFile" (list . "watcher-role.yaml") | splitList "\n---" }}
  {{- with (fromYaml .).rules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $role }}
  labels:
    {{- include "jobtab.labels" $watcher | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobtab.metadata" $watcher | nindent 2 }}
spec:
  {{- /* One for each cluster, however many daemons there are. */}}
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "jobtab.selector" $watcher | nindent 6 }}
  template:
    {{- include "jobtab.pod" $watcher | nindent 4 }}
      containers:
        - name: watcher
          args:
            - watch-kubernetes
            - --cluster={{ .Values.watcher.cluster }}
            - --state-file=/var/lib/jobtab/watcher.db
            {{- with .Values.watcher.since }}
            - {{ print "--since=" . | quote }}
            {{- end }}
            {{- if $overHttp }}
            {{- $service := printf "http://%s.%s.svc:%v" (include "jobtab.name" .) .Release.Namespace .Values.service.port }}
            - {{ .Values.watcher.url | default $service | print "--url=" | quote }}
            {{- else }}
            - {{ print "--kafka-brokers=" .Values.kafka.brokers | quote }}
            {{- end }}
          {{- include "jobtab.container" $watcher | nindent 10 }}
            {{- if $overHttp }}
            - name: JOBTAB_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "jobtab.tokenSecret" . | quote }}, key: ingest }
            {{- end }}
---
{{- include "jobtab.claim" $watcher }}
{{- end }}
