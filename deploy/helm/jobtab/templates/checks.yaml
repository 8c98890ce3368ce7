{{- /* Values that do not fit together. values.schema.json checks each alone. */}}
{{- with .Values }}
{{- if not (or .daemon.enabled .watcher.enabled) }}
{{- fail "there is nothing to install: set daemon.enabled or watcher.enabled" }}
{{- end }}
{{- if and .clustered.enabled (not .clustered.databaseUrlSecret.name) }}
{{- fail "clustered.enabled needs clustered.databaseUrlSecret.name, a Secret with the PostgreSQL URL" }}
{{- end }}
{{- if and .clustered.databaseUrlSecret.name (not .clustered.enabled) }}
{{- fail "clustered.databaseUrlSecret would be ignored: set clustered.enabled, or remove it" }}
{{- end }}
{{- if and .clustered.migrate (not .clustered.enabled) }}
{{- fail "clustered.migrate needs clustered.enabled" }}
{{- end }}
{{- if and .watcher.enabled (not .watcher.cluster) }}
{{- fail "watcher.enabled needs watcher.cluster, a name for this cluster such as prod" }}
{{- end }}
{{- if not (or .daemon.enabled .watcher.url .kafka.brokers) }}
{{- fail "without the daemon, the watcher needs watcher.url or kafka.brokers" }}
{{- end }}
{{- if and .watcher.url (not .tokens.existingSecret) }}
{{- fail "watcher.url needs tokens.existingSecret, with that daemon's token under the key ingest" }}
{{- end }}
{{- if and .prometheusRule.jobAlerts (not .prometheusRule.enabled) }}
{{- fail "prometheusRule.jobAlerts needs prometheusRule.enabled" }}
{{- end }}
{{- if and .prometheusRule.jobAlerts .alertmanagers }}
{{- fail "prometheusRule.jobAlerts and alertmanagers would each page: keep one" }}
{{- end }}
{{- end }}
