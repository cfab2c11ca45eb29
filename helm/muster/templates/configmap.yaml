{{- with .Values.agent.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "muster.name" $ }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
data:
  agent.toml: {{ toJson . }}
{{- end }}
