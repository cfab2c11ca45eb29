{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.podMonitor.labels (include "muster.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels:
      muster/agent: {{ include "muster.name" . }}
  podMetricsEndpoints:
    - port: muster-metrics
      interval: {{ .Values.podMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "muster.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.prometheusRule.labels (include "muster.labels" . | fromYaml) | toJson }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
