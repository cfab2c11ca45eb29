{{- if and .Values.zookeeper.enabled (eq .Values.mode "node") }}
# A session resumes on any agent, so a client need not reach that of its own node.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "muster.zookeeperName" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector:
    muster/agent: {{ include "muster.name" . }}
  ports:
    - {name: zookeeper, port: {{ int .Values.zookeeper.port }}, targetPort: zookeeper}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "muster.zookeeperName" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      muster/agent: {{ include "muster.name" . }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: zookeeper}]
      from: {{ toJson .Values.zookeeper.allowFrom }}
    # A policy closes every port that it does not name.
    - ports: [{port: muster-metrics}]
{{- end }}
