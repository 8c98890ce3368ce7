{{- if .Values.daemon.enabled }}
{{- $daemon := list . "daemon" }}
{{- $clustered := .Values.clustered }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "jobtab.metadata" $daemon | nindent 2 }}
  {{- with .Values.daemon.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "jobtab.metadata" $daemon | nindent 2 }}
spec:
  {{- if not (include "jobtab.hasVolume" $daemon) }}
  replicas: {{ $clustered.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  {{- else }}
  {{- /* The embedded ledger has one writer. */}}
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "jobtab.selector" $daemon | nindent 6 }}
  template:
    {{- include "jobtab.pod" $daemon | nindent 4 }}
      {{- if $clustered.enabled }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jobtab.selector" $daemon | nindent 14 }}
        {{- end }}
      {{- if $clustered.migrate }}
      initContainers:
        - name: migrate
          args: [migrate, --data-dir=/var/lib/jobtab]
          {{- include "jobtab.container" $daemon | nindent 10 }}
      {{- else if $clustered.applySettings }}
      initContainers:
        - name: apply-settings
          args: [apply-settings]
          {{- include "jobtab.container" $daemon | nindent 10 }}
      {{- end }}
      {{- end }}
      containers:
        - name: jobtab
          args:
            - serve
            - --listen=0.0.0.0:9877
            {{- if not $clustered.enabled }}
            - --data-dir=/var/lib/jobtab
            {{- end }}
            {{- range .Values.alertmanagers }}
            - {{ print "--alertmanager=" . | quote }}
            {{- end }}
          {{- include "jobtab.container" $daemon | nindent 10 }}
            {{- range list "ingest" "read" "admin" }}
            - name: JOBTAB_{{ upper . }}_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "jobtab.tokenSecret" $ | quote }}, key: {{ . }} }
            {{- end }}
            {{- /* For `kubectl exec ... -- jobtab alerts`. Whoever may do that can read the tokens. */}}
            - { name: JOBTAB_TOKEN, value: $(JOBTAB_ADMIN_TOKEN) }
            {{- with .Values.ingress }}
            {{- if .host }}
            - name: JOBTAB_ALERTS_EXTERNAL_URL
              value: http{{ if .tlsSecret }}s{{ end }}://{{ .host }}
            {{- end }}
            {{- end }}
          ports:
            - { name: http, containerPort: 9877 }
          {{- /* It listens only once the ledger is open: checked after a crash, or waited for. */}}
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
---
{{- if include "jobtab.hasVolume" $daemon }}
{{- include "jobtab.claim" $daemon }}
{{- else }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jobtab.metadata" $daemon | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- /* While PostgreSQL is away no pod is ready, which must not hold up a node's drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobtab.selector" $daemon | nindent 6 }}
{{- end }}
{{- end }}
