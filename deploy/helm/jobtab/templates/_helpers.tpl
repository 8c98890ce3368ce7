{{/* Short enough for every suffix. */}}
{{- define "jobtab.name" -}}
{{ ternary .Release.Name (print .Release.Name "-jobtab") (contains "jobtab" .Release.Name) | trunc 53 | trimSuffix "-" }}
{{- end }}

{{- define "jobtab.tokenSecret" -}}
{{ .Values.tokens.existingSecret | default (print (include "jobtab.name" .) "-tokens") }}
{{- end }}

{{/* The helpers below take (list $ COMPONENT), the component being "daemon" or "watcher". */}}

{{- define "jobtab.selector" -}}
app.kubernetes.io/name: jobtab
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "jobtab.labels" -}}
{{ include "jobtab.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "jobtab.objectName" -}}
{{ include "jobtab.name" (first .) }}{{ if eq (last .) "watcher" }}-watcher{{ end }}
{{- end }}

{{- define "jobtab.metadata" -}}
name: {{ include "jobtab.objectName" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "jobtab.labels" . | nindent 2 }}
{{- end }}

{{- define "jobtab.claim" -}}
{{- $persistence := (get (first .).Values (last .)).persistence }}
{{- if not $persistence.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "jobtab.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $persistence.size }}
{{- end }}
{{- end }}

{{/* Not empty if the component keeps its state on a volume. */}}
{{- define "jobtab.hasVolume" -}}
{{- $clustered := (first .).Values.clustered -}}
{{ if or (eq (last .) "watcher") (not $clustered.enabled) $clustered.migrate }}true{{ end }}
{{- end }}

{{/* A pod template, up to its containers. */}}
{{- define "jobtab.pod" -}}
{{- $values := (first .).Values }}
{{- $own := get $values (last .) -}}
metadata:
  labels:
    {{- merge (include "jobtab.labels" . | fromYaml) $own.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- /* The configuration is read once, so a change must replace the pod. */}}
    checksum/config: {{ list $values.config $values.files | toJson | sha256sum }}
    {{- with $own.podAnnotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  serviceAccountName: {{ include "jobtab.objectName" . }}
  automountServiceAccountToken: {{ eq (last .) "watcher" }}
  {{- /* A service's variables would start with JOBTAB_, like settings. */}}
  enableServiceLinks: false
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" }}
  {{- with $value }}
  {{ $key }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "jobtab.name" (first .) }}
    - name: tmp
      emptyDir: {}
    {{- if include "jobtab.hasVolume" . }}
    - name: data
      persistentVolumeClaim:
        claimName: {{ $own.persistence.existingClaim | default (include "jobtab.objectName" .) }}
    {{- end }}
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* A container, ending in its `env`, so that the caller can add to that. */}}
{{- define "jobtab.container" -}}
{{- $values := (first .).Values -}}
image: "{{ $values.image.repository }}:{{ $values.image.tag | default (first .).Chart.AppVersion }}"
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml $values.securityContext | nindent 2 }}
resources:
  {{- toYaml (get $values (last .)).resources | nindent 2 }}
volumeMounts:
  - { name: config, mountPath: /etc/jobtab, readOnly: true }
  - { name: tmp, mountPath: /tmp }
  {{- if include "jobtab.hasVolume" . }}
  - { name: data, mountPath: /var/lib/jobtab }
  {{- end }}
  {{- with $values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $values.envFrom }}
envFrom:
  {{- toYaml . | nindent 2 }}
{{- end }}
env:
  - { name: JOBTAB_CONFIG, value: /etc/jobtab/jobtab.toml }
  {{- range $key, $value := $values.kafka }}
  {{- with $value }}
  - { name: JOBTAB_KAFKA_{{ upper $key }}, value: {{ quote . }} }
  {{- end }}
  {{- end }}
  {{- if and (eq (last .) "daemon") $values.clustered.enabled }}
  - name: JOBTAB_DATABASE_URL
    valueFrom:
      secretKeyRef:
        {{- toYaml $values.clustered.databaseUrlSecret | nindent 8 }}
  {{- end }}
  {{- with $values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ FILE). */}}
{{- define "jobtab.linkedFile" -}}
{{- $text := (first .).Files.Get (print "files/" (last .)) }}
{{- if not (contains "\n" $text) }}
{{- fail (printf "files/%s must be a link into deploy/: check the repository out with core.symlinks=true" (last .)) }}
{{- end }}
{{- $text }}
{{- end }}
