{{/* The agent's container and volumes, which every mode shares. */}}

{{- define "muster.name" -}}
{{ contains "muster" .Release.Name | ternary .Release.Name (printf "%s-muster" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "muster.zookeeperName" -}}
{{ include "muster.name" . | trunc 53 | trimSuffix "-" }}-zookeeper
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The image's user and group. */}}
{{- define "muster.user" }}65532{{ end }}

{{- define "muster.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "muster.url" -}}
{{- $url := required "database.url is required, as in postgres://muster@db.example.com/muster" .Values.database.url }}
{{- if regexMatch "^[a-z]+://[^/@:]*:[^/]*@|[?&]password=" $url }}
  {{- fail "database.url has a password, which every pod's description would show: use database.passwordSecret" }}
{{- end }}
{{- if regexMatch "[?&]ssl(mode|rootcert|cert|key)?=" $url }}
  {{- fail "database.url has TLS parameters: give them under database.tls" }}
{{- end }}
{{- $tls := .Values.database.tls }}
{{- if and (eq $tls.mode "verify-ca") (not $tls.caSecret.name) }}
  {{- fail "database.tls.mode verify-ca needs database.tls.caSecret, with the authority that signed the server's certificate" }}
{{- end }}
{{- $url }}{{ contains "?" $url | ternary "&" "?" }}sslmode={{ $tls.mode }}
{{- if $tls.caSecret.name }}&sslrootcert=/etc/muster/ca.crt{{ end }}
{{- if $tls.clientSecret.name }}&sslcert=/etc/muster/tls.crt&sslkey=/etc/muster/tls.key{{ end }}
{{- end }}

{{- define "muster.socketMount" -}}
name: muster-socket
mountPath: /run/muster
{{- end }}

{{/* Connecting needs no more, and so no client can put another socket in the agent's place. */}}
{{- define "muster.clientMount" -}}
{{ include "muster.socketMount" . }}
readOnly: true
{{- end }}

{{- define "muster.container" -}}
{{- $sidecar := eq .Values.mode "sidecar" -}}
name: muster-agent
{{ include "muster.image" . }}
{{- if $sidecar }}
# This makes an init container a sidecar: it starts before the application, and stops after it.
restartPolicy: Always
{{- end }}
args:
  - {{ printf "--db=%s" (include "muster.url" .) | quote }}
  {{- if .Values.database.passwordSecret.name }}
  - --db-password-file=/etc/muster/password
  {{- end }}
  {{- if .Values.agent.config }}
  - --config=/etc/muster/agent.toml
  {{- end }}
  - --namespace={{ .Values.agent.namespace }}
  {{- /* Only its own pod can reach a sidecar's volume, but every user of a node can reach a host directory. */}}
  - --socket-mode={{ $sidecar | ternary "0666" "0660" }}
  - --metrics=:{{ int .Values.agent.port }}
  - --log-format={{ .Values.agent.logFormat }}
  - --log-level={{ .Values.agent.logLevel }}
  {{- range $flag, $size := dict "max-log-bytes" .Values.agent.maxLogBytes "memory" .Values.agent.memory }}
  {{- with $size }}
  {{- /* Helm reads a number as a float, and would print it with an exponent. */}}
  - --{{ $flag }}={{ kindIs "string" . | ternary . (int64 .) }}
  {{- end }}
  {{- end }}
  {{- if .Values.zookeeper.enabled }}
  {{- if eq (int .Values.zookeeper.port) (int .Values.agent.port) }}{{ fail "zookeeper.port and agent.port must differ" }}{{ end }}
  - --zookeeper={{ $sidecar | ternary "127.0.0.1" "" }}:{{ int .Values.zookeeper.port }}
  - {{ printf "--zookeeper-root=%s" .Values.zookeeper.root | quote }}
  {{- end }}
  {{- range .Values.agent.extraArgs }}
  - {{ quote . }}
  {{- end }}
ports:
  - name: muster-metrics
    containerPort: {{ int .Values.agent.port }}
  {{- if and .Values.zookeeper.enabled (not $sidecar) }}
  - name: zookeeper
    containerPort: {{ int .Values.zookeeper.port }}
  {{- end }}
# There is no readiness probe, since an outage would then take every pod out of service at once.
{{- if .Values.agent.waitForDatabase }}
# The application waits for the database, for up to a year.
startupProbe:
  httpGet: {path: /readyz, port: {{ int .Values.agent.port }}}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 31536000
{{- end }}
livenessProbe:
  httpGet: {path: /livez, port: {{ int .Values.agent.port }}}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
{{- with .Values.resources }}
resources: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ include "muster.user" . }}
  runAsGroup: {{ $sidecar | ternary (include "muster.user" .) (int .Values.node.socketGroup) }}
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
volumeMounts:
  - {{ include "muster.socketMount" . | fromYaml | toJson }}
  {{- if include "muster.files" . }}
  - {name: muster-files, mountPath: /etc/muster, readOnly: true}
  {{- end }}
{{- end }}

{{/* What goes into /etc/muster. Only the agent's container mounts it. */}}
{{- define "muster.files" -}}
{{- with .Values.database.passwordSecret }}{{ if .name }}
- secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: password}]}
{{- end }}{{ end }}
{{- with .Values.database.tls.caSecret }}{{ if .name }}
- secret: {name: {{ quote .name }}, items: [{key: {{ quote .key }}, path: ca.crt}]}
{{- end }}{{ end }}
{{- with .Values.database.tls.clientSecret.name }}
{{- /* libpq refuses a key that everyone can read, so it is 0440, and read through the pod's fsGroup. */}}
- secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key, mode: 288}]}
{{- end }}
{{- if .Values.agent.config }}
- configMap: {name: {{ include "muster.name" . | quote }}}
{{- end }}
{{- end }}

{{- define "muster.socketVolume" -}}
name: muster-socket
{{- if eq .Values.mode "sidecar" }}
emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- else }}
hostPath: {path: {{ quote .Values.node.hostPath }}, type: DirectoryOrCreate}
{{- end }}
{{- end }}

{{- define "muster.volumes" -}}
- {{ include "muster.socketVolume" . | fromYaml | toJson }}
{{- with include "muster.files" . }}
- name: muster-files
  projected:
    sources: {{ fromYamlArray . | toJson }}
{{- end }}
{{- end }}
